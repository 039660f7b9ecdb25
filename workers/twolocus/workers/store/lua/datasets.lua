-- Datasets. Their blocks are written one by one, and expire unless the dataset is committed.

local UPLOADED = key('uploaded')
local UPLOAD_PAUSE_MS = 30000

function operations.measure_dataset(id)
  if call('EXISTS', key('dataset', id)) == 0 then return end
  charge(key('dataset', id), RECORD_BYTES + hash_bytes(key('dataset', id, 'blocks')), 0)
end

-- This follows each block, in one transaction with it.
function operations.hold_blocks(id)
  if call('EXISTS', key('dataset', id)) == 1 then return end
  call('PEXPIRE', key('dataset', id, 'blocks'), UPLOAD_PAUSE_MS)
  call('ZADD', ERASURES, now + UPLOAD_PAUSE_MS + 3000, id)
end

function operations.commit_dataset(id, fields, block_count, number, limits)
  fields = cjson.decode(fields)
  local record, blocks = key('dataset', id), key('dataset', id, 'blocks')
  if call('EXISTS', record) == 1 then return {'exists', id} end
  if call('HLEN', blocks) < tonumber(block_count) then return {'expired'} end
  -- The blocks are in memory already, so only the owner's share has yet to count them.
  limits = cjson.decode(limits)
  limits.key = limits.key - hash_bytes(blocks)
  local earlier = fields.idempotency and call('GET', fields.idempotency)
  local refusal = earlier and {'exists', earlier} or operations.shortage(fields.owner, 0, cjson.encode(limits))
  if refusal then
    call('UNLINK', blocks)
    return refusal
  end
  call('PERSIST', blocks)
  call('ZREM', ERASURES, id)
  for field, value in pairs(fields) do call('HSET', record, field, value) end
  if fields.idempotency then call('SET', fields.idempotency, id) end
  call('ZADD', UPLOADED, number / 1e6, id)
  call('ZADD', key('datasets', fields.owner), number, id)
  operations.measure_dataset(id)
  return {'accepted', id}
end

-- The number of unfinished jobs that keep the dataset from being deleted.
function operations.delete_dataset(id)
  local record, users = key('dataset', id), call('SCARD', key('dataset', id, 'users'))
  local owner, idempotency = unpack(call('HMGET', record, 'owner', 'idempotency'))
  if users > 0 or not owner then return users end
  call('UNLINK', key('dataset', id, 'blocks'))
  charge(record, 0, 0)
  call('DEL', record)
  if idempotency then call('DEL', idempotency) end
  call('ZREM', key('datasets', owner), id)
  call('ZREM', UPLOADED, id)
  call('ZADD', ERASURES, now, id)
  return 0
end
