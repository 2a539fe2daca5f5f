-- Compare and set many values. Each is stored as "<expiry>:<text>", and "" is none.
-- ARGV[1] is [node, keys, expected values, new values ("": no change), how many leading keys go together,
-- the latest expiry among the new values].
-- With no expected values, the later expiry wins. Returns the time, then each refused key and its value.
local values, turn_key, sweep_key = KEYS[1], KEYS[2], KEYS[3]
local node, keys, expected, wanted, linked, latest = unpack(cjson.decode(ARGV[1]))
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function expiry(value) return value ~= '' and tonumber(string.match(value, '^%d+')) or 0 end

-- A node that lost a race gets the next turn at those keys, so that it cannot lose for ever.
local turn, reserved = redis.call('GET', turn_key), {}
if turn then
  local holder, its_keys = unpack(cjson.decode(turn))
  if holder == node then redis.call('DEL', turn_key) else reserved = its_keys end
end

local found = redis.call('HMGET', values, unpack(keys))
local refused, link_broken = {}, false
for index, key in ipairs(keys) do
  local value, old = found[index] or '', expected[index]
  if not old then
    refused[index] = expiry(value) >= expiry(wanted[index])
  else
    local changed = value ~= old and (expiry(old) > now or expiry(value) > now)
    -- Only expired values are ever deleted, so Redis has lost this one.
    if changed and value == '' then
      changed, latest = false, math.max(latest, expiry(old))
      if wanted[index] == '' then wanted[index] = old end
    end
    if changed or (reserved[key] and wanted[index] ~= '') then
      refused[index], link_broken = true, link_broken or index <= linked
    end
  end
end

local reply, writes, lost, added = { now }, {}, {}, 0
for index, key in ipairs(keys) do
  if refused[index] or (link_broken and index <= linked) then
    reply[#reply + 1] = key
    reply[#reply + 1] = found[index] or expected[index] or ''
    lost[key] = true
  elseif wanted[index] ~= '' then
    writes[#writes + 1] = key
    writes[#writes + 1] = wanted[index]
    if not found[index] then added = added + 1 end
  end
end

if #writes > 0 then
  redis.call('HSET', values, unpack(writes))
  local life = math.max(latest - now, 0)
  if redis.call('PTTL', values) < life then redis.call('PEXPIRE', values, string.format('%.0f', life + 60000)) end
end
if #reply > 1 and #expected > 0 and not turn then
  redis.call('SET', turn_key, cjson.encode({ node, lost }), 'PX', 100)
end

-- Look at two old values for each new one, so that expired values never pile up. Do so for many at a time.
-- A few megabytes are left alone: most clients come back, and a value is cheaper to rewrite than to add.
local size, stride = added > 0 and redis.call('HLEN', values) or 0, 64
if size > 20000 and size % stride < added then
  local scan = redis.call('HSCAN', values, redis.call('GET', sweep_key) or 0, 'COUNT', 2 * (added + stride))
  redis.call('SET', sweep_key, scan[1], 'EX', 86400)
  local expired = {}
  for index = 1, #scan[2], 2 do
    if expiry(scan[2][index + 1]) <= now then expired[#expired + 1] = scan[2][index] end
  end
  if #expired > 0 then redis.call('HDEL', values, unpack(expired)) end
end
return reply
