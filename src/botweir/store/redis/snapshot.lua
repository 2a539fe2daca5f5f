-- Put an uploaded snapshot in force, unless the one in force holds something that it lacks.
local log, origins, snapshot, upload = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local about, life = ARGV[1], ARGV[2]
local new = cjson.decode(about)
if redis.call('HLEN', upload) ~= new.parts then return 0 end

local old = redis.call('HGET', snapshot, 'about')
for origin, seq in pairs(old and cjson.decode(old).seen or {}) do
  if (new.seen[origin] or 0) < seq then return 0 end
end

redis.call('HSET', upload, 'about', about)
redis.call('RENAME', upload, snapshot)
-- `origins` lists only those that have gone past the snapshot.
local listed = redis.call('HGETALL', origins)
for index = 1, #listed, 2 do
  if tonumber(listed[index + 1]) <= (new.seen[listed[index]] or 0) then redis.call('HDEL', origins, listed[index]) end
end
redis.call('XADD', log, '*', 'origin', '', 'seq', 0, 'at', 0, 'changes', about, 'spend', '[]', 'format', new.format)
for _, key in ipairs({ log, origins, snapshot }) do redis.call('PEXPIRE', key, life) end
return 1
