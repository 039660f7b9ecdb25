-- What each owner holds, and whether there is room for more.

local USAGE = key('usage')
local RECORD_BYTES = 1000

-- `record` is the key of a job or a dataset. `promised` is the part of `size` that is not yet written.
local function charge(record, size, promised)
  local owner, size_before, promised_before = unpack(call('HMGET', record, 'owner', 'stored_bytes', 'promised_bytes'))
  call('HINCRBY', USAGE, owner, size - (size_before or 0))
  call('HINCRBY', STATE, 'promised_bytes', promised - (promised_before or 0))
  call('HSET', record, 'stored_bytes', size, 'promised_bytes', promised)
end

local function hash_bytes(hash)
  local size = 0
  for _, field in ipairs(call('HKEYS', hash)) do size = size + call('HSTRLEN', hash, field) end
  return size
end

function operations.usage()
  local used = tonumber(string.match(call('INFO', 'memory'), 'used_memory:(%d+)'))
  return {used, tonumber(call('HGET', STATE, 'promised_bytes') or 0)}
end

-- Nothing if `size` more bytes fit. Otherwise the limit that they pass, and what counts against it already.
function operations.shortage(owner, size, limits)
  limits = cjson.decode(limits)
  local used, promised = unpack(operations.usage())
  local own = tonumber(call('HGET', USAGE, owner) or 0)
  -- A job's parts are logged, and compacting the log then writes everything once more.
  if used + 2 * (promised + size) > limits.disk then return {'disk', used + 2 * promised} end
  if used + promised + size > limits.store then return {'store', used + promised} end
  if own + size > limits.key then return {'key', own} end
end
