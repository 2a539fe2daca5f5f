-- One node's exchange with the shared ledger: read the log, add to it, set its holds, take new ones.
-- Entries are numbered and holds are absolute, so running this twice does no harm.
local log, origins, held, nodes, snapshot = unpack(KEYS)
local ask = cjson.decode(ARGV[1])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local reply = { now = now, cursor = ask.cursor, entries = {}, others = {}, taken = {} }

local function whole(number) return string.format('%.0f', number) end

if ask.cursor ~= '0-0' and #redis.call('XRANGE', log, ask.cursor, ask.cursor) == 0 then
  return cjson.encode({ now = now, lost = true })
end

local unseen, size, is_older = {}, 0, false
repeat
  local page = redis.call('XRANGE', log, '(' .. reply.cursor, '+', 'COUNT', 16)
  for _, entry in ipairs(page) do
    local fields = {}
    for index = 1, #entry[2], 2 do fields[entry[2][index]] = entry[2][index + 1] end
    if tonumber(fields.format) > ask.format then
      return redis.error_reply('ERR a newer botweir wrote its history: upgrade this node')
    end
    reply.cursor = entry[1]
    table.insert(reply.entries, { fields.origin, fields.seq, fields.at, fields.changes })
    table.insert(unseen, fields.spend)
    size = size + #fields.changes
    is_older = is_older or tonumber(fields.format) < ask.format
  end
  -- Only the node can read an older format, so it must do that before any hold is judged.
  if size > 500000 or is_older then
    reply.more = true
    return cjson.encode(reply)
  end
until #page < 16

-- This changes nothing, but a full Redis refuses it. It checks only a script's first write.
redis.call('ZADD', nodes, 'XX', 'GT', 0, ask.origin)

local function last_of(origin)
  local last = redis.call('HGET', origins, origin)
  if last then return tonumber(last) end
  local about = redis.call('HGET', snapshot, 'about')
  return about and cjson.decode(about).seen[origin] or 0
end

local gap = false
for _, entry in ipairs(ask.entries) do
  local origin, seq = entry[1], entry[2]
  local last = last_of(origin)
  gap = seq > last + 1
  if gap then break end
  if seq > last then
    -- Format 1 looks for `format` in sixth place.
    reply.cursor = redis.call('XADD', log, '*',
      'origin', origin, 'seq', whole(seq), 'at', whole(entry[3]), 'changes', entry[4], 'spend', entry[5],
      'format', ask.format)
    redis.call('HSET', origins, origin, whole(seq))
  end
end
if ask.afresh or #ask.entries > 0 then
  for _, key in ipairs({ log, origins, snapshot }) do redis.call('PEXPIRE', key, whole(ask.history_life)) end
end
if gap then return cjson.encode({ now = now, lost = true }) end
-- A node that is still catching up cannot say what it holds, so it must not keep its holds alive.
if not ask.held then return cjson.encode(reply) end

local dead = redis.call('ZREMRANGEBYSCORE', nodes, '-inf', now)
if ask.afresh then redis.call('ZREM', nodes, ask.origin) end
local unlisted = not redis.call('ZSCORE', nodes, ask.origin)
if dead > 0 or unlisted then
  for _, field in ipairs(redis.call('HKEYS', held)) do
    if not redis.call('ZSCORE', nodes, string.sub(field, 1, #ask.origin)) then redis.call('HDEL', held, field) end
  end
end
redis.call('ZADD', nodes, whole(now + ask.hold_life), ask.origin)
-- Given up for dead: the node must set all its holds again.
reply.forgotten = unlisted and not ask.afresh

local mine = ask.held
if #ask.meters > 0 then
  local live, calls = redis.call('ZRANGE', nodes, 0, -1), {}
  for _, spend in ipairs(#ask.holds > 0 and unseen or {}) do
    for _, call in ipairs(cjson.decode(spend)) do table.insert(calls, call) end
  end

  local function counts(meter, call)
    for field, names in pairs(meter.filters) do
      if not names[call[field]] then return false end
    end
    return meter.start <= call.at and call.at < meter.finish
  end

  local function holds_of(node, name)
    local sum, largest = unpack(redis.call('HMGET', held, node .. name, node .. name .. '^'))
    return { tonumber(sum or 0), tonumber(largest or 0) }
  end

  -- What each meter bears beyond the spend that the node knows of, and its largest hold.
  local load, own, largest = {}, {}, {}
  for index, meter in ipairs(ask.meters) do
    local name, others, most = meter.name, 0, 0
    own[index] = mine[name] or holds_of(ask.origin, name)
    for _, node in ipairs(live) do
      if node ~= ask.origin then
        local theirs = holds_of(node, name)
        others, most = others + theirs[1], math.max(most, theirs[2])
      end
    end
    reply.others[index], load[index], largest[index] = { whole(others), whole(most) }, others, most
    for _, call in ipairs(calls) do
      if counts(meter, call) then load[index] = load[index] + call[meter.unit] end
    end
  end

  for number, claims in ipairs(ask.holds) do
    local fits = true
    for _, claim in ipairs(claims) do
      local index, amount, room = unpack(claim)
      local left_out = math.max(largest[index], own[index][2], amount)
      if room ~= cjson.null and load[index] + own[index][1] + amount - left_out >= room then fits = false end
    end
    for _, claim in ipairs(fits and claims or {}) do
      local index = claim[1]
      own[index] = { own[index][1] + claim[2], math.max(own[index][2], claim[2]) }
      mine[ask.meters[index].name] = own[index]
    end
    reply.taken[number] = fits
  end
end

for name, holds in pairs(mine) do
  local field = ask.origin .. name
  if holds[1] == 0 then
    redis.call('HDEL', held, field, field .. '^')
  else
    redis.call('HSET', held, field, whole(holds[1]), field .. '^', whole(holds[2]))
  end
end

redis.call('PEXPIRE', held, ask.hold_life)
redis.call('PEXPIRE', nodes, ask.hold_life)
return cjson.encode(reply)
