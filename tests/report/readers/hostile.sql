-- Puts into a copy of format-1.db the names that each format must keep as text.
UPDATE frames SET function = '</script><script>window.hacked = 1</script><!--' WHERE function LIKE 'prepare_on_host%';
UPDATE frames SET function = '=cmd|"a,b";x' || char(10) || 'y 12' WHERE function = 'main';
UPDATE frames SET function = '(1) ' || char(27) || '[2J' || CAST(x'ff' AS TEXT) WHERE function = '_start';
UPDATE frames SET file = '@<img src=x onerror="window.hacked = 1">' || char(13, 10) WHERE file LIKE '%gpu_phases.cu';
UPDATE sources SET file = '@<img src=x onerror="window.hacked = 1">' || char(13, 10),
  text = ' -1+<img src=x onerror="window.hacked = 1">' || text WHERE file LIKE '%gpu_phases.cu';
UPDATE operations SET name = '+<b>;"@DATA@"' WHERE name LIKE 'one_warp%';
UPDATE threads SET name = '#</title>' WHERE main;
UPDATE processes SET command = '</title>' || char(10) || 'fn=x';
