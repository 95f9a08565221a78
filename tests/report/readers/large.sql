-- Turns a copy of format-1.db into 100,000 instants of three threads, among 4,000 stacks of about
-- 25 frames. The workers are in step half the time, and one instant in 50 of the first fifth is late.
DELETE FROM samples; DELETE FROM instants; DELETE FROM stacks; DELETE FROM frames;
DELETE FROM threads; DELETE FROM gpus; DELETE FROM activity; DELETE FROM slow_calls;
DELETE FROM batches; DELETE FROM batch_times; DELETE FROM pc_samples; DELETE FROM operations;
CREATE TEMP TABLE n AS
  WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT 100000)
  SELECT i, (i * i % 9973) * (i % 1009) % 3980 AS a, (i * i % 7919) * 31 % 400 AS b FROM n;

UPDATE run SET duration_ns = 100000000000, missed = 200;
INSERT INTO threads VALUES (0, 0, 1, 'app', 1, 0), (1, 0, 2, 'worker-1', 0, 0), (2, 0, 3, 'worker-2', 0, 0);
INSERT INTO frames SELECT i, '/app', 'f' || (i / 5), '/src/' || (i / 100) || '.c', i % 100 + 1, 0, 0, 0 FROM n WHERE i < 1500;
INSERT INTO stacks SELECT i, CASE WHEN i < 20 THEN i - 1 ELSE 19 + (i - 20) / 4 END, i % 1500 FROM n WHERE i < 4000;
INSERT INTO instants SELECT i, i * 1000000 + a, (i < 20000 AND i % 50 = 0) * 2000000, 0 FROM n;
INSERT INTO samples (first_instant, thread, count, stack, state, complete)
  SELECT i, 0, 1, 20 + a, CASE WHEN a % 7 = 0 THEN 'blocked' ELSE 'cpu' END, 1 FROM n
  UNION ALL SELECT i, 1, 4, 20 + b, 'cpu', 1 FROM n WHERE i % 4 = 0
  UNION ALL SELECT i, 2, 4, 20 + CASE WHEN i % 8 = 0 THEN b ELSE a END, 'cpu', 1 FROM n WHERE i % 4 = 0 AND i > 30000;
