-- Turns a copy of format-1.db into another process without a GPU, sampled at a quarter of the rate,
-- that stays on one stack. Merged with the original, its samples must count four times as much.
UPDATE processes SET pid = pid + 1;
DELETE FROM gpus; DELETE FROM activity; DELETE FROM slow_calls;
DELETE FROM batches; DELETE FROM batch_times; DELETE FROM pc_samples;
CREATE TEMP TABLE kept AS SELECT id / 4, time_ns, lateness_ns, queued_ns FROM instants WHERE id % 4 = 0;
DELETE FROM instants;
INSERT INTO instants SELECT * FROM kept;
DELETE FROM samples WHERE first_instant > 0;
UPDATE samples SET count = 250;
