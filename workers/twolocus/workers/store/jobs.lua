-- Every change to a job, each one atomic. ARGV[1] names the operation.
--
-- A task is "job:stage:step", where the step is a chunk's index, "combine" or "prepare". An open task is
-- either queued or leased. Operations return the tasks they queued, for the caller to publish.

local MOST_DEATHS = 3
local OUTAGE_MS, REPUBLISH_MS, IN_TRANSIT_MS = 5000, 15000, 1000

local call = redis.call
local function key(...) return 'twolocus:' .. table.concat({...}, ':') end
local QUEUED, LEASES, HOLDERS, CLAIMED = key('queued'), key('leases'), key('holders'), key('claimed')
local WORKERS, STATE, BROKER = key('workers'), key('state'), key('tasks')
local FINISHED, WEBHOOKS = key('finished'), key('webhooks')

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local published = {}

local function get(id, field) return call('HGET', key('job', id), field) end
local function set(id, ...) call('HSET', key('job', id), ...) end
local function job_of(task) return string.match(task, '^[^:]+') end
local function status_index(id) return key('jobs', get(id, 'owner'), 'status', get(id, 'status')) end
local function live_workers() return call('ZRANGEBYSCORE', WORKERS, now, '+inf') end

local function set_status(id, status)
  call('ZREM', status_index(id), id)
  set(id, 'status', status)
  call('ZADD', status_index(id), get(id, 'number'), id)
end

local function drop_lease(task)
  call('ZREM', LEASES, task)
  call('HDEL', HOLDERS, task)
  call('HDEL', CLAIMED, task)
end

local function queue(task)
  call('ZADD', QUEUED, now, task)
  table.insert(published, task)
end

local function open(id, step)
  local task = table.concat({id, get(id, 'stage'), step}, ':')
  call('SADD', key('job', id, 'open'), task)
  queue(task)
end

local function clear_stage(id)
  for _, task in ipairs(call('SMEMBERS', key('job', id, 'open'))) do
    call('ZREM', QUEUED, task)
    drop_lease(task)
  end
  call('UNLINK', key('job', id, 'open'), key('job', id, 'plan'), key('job', id, 'parts'), key('job', id, 'deaths'))
end

-- A job has only as many chunks open as there are workers, so a small job never waits behind all of a large one.
local function fill_window(id)
  local following, count = tonumber(get(id, 'next_chunk')), tonumber(get(id, 'chunk_count'))
  local already_open = call('SCARD', key('job', id, 'open'))
  if following == count and already_open == 0 then return open(id, 'combine') end
  local last = math.min(count, following + math.max(2, #live_workers()) - already_open) - 1
  for index = following, last do open(id, index) end
  set(id, 'next_chunk', math.max(following, last + 1))
end

local function begin_stage(id, plan, chunk_count)
  clear_stage(id)
  call('SET', key('job', id, 'plan'), plan)
  call('HINCRBY', key('job', id), 'stage', 1)
  set(id, 'next_chunk', 0, 'chunk_count', chunk_count, 'total', get(id, 'completed') + chunk_count + 1)
  fill_window(id)
end

local function end_job(id, status, ...)
  clear_stage(id)
  set_status(id, status)
  set(id, 'finished_at', now, ...)
  call('HINCRBY', STATE, status, 1)
  call('ZADD', FINISHED, now, id)
  if get(id, 'webhook_url') then call('ZADD', WEBHOOKS, now, id) end
  if get(id, 'dataset_id') then call('SREM', key('dataset', get(id, 'dataset_id'), 'users'), id) end
end

local function enrol(id)
  local number = get(id, 'number')
  for _, index in ipairs(cjson.decode(get(id, 'indexes'))) do call('ZADD', index, number, id) end
  call('ZADD', status_index(id), number, id)
  if get(id, 'idempotency') then call('SETNX', get(id, 'idempotency'), id) end
  if get(id, 'dataset_id') and not get(id, 'finished_at') then
    call('SADD', key('dataset', get(id, 'dataset_id'), 'users'), id)
  end
end

local function start_over(id)
  clear_stage(id)
  call('HINCRBY', key('job', id), 'stage', 1)
  set(id, 'completed', 0)
  open(id, 'prepare')
end

local function write_fields(id, fields)
  for field, value in pairs(fields) do set(id, field, value) end
end

local operations = {}

function operations.accept(id, fields, request, plan, chunk_count, most_unfinished)
  fields = cjson.decode(fields)
  local owner = fields.owner
  local earlier = fields.idempotency and call('GET', fields.idempotency)
  if earlier or get(id, 'status') then return {'exists', earlier or id} end
  local unfinished = call('ZCARD', key('jobs', owner, 'status', 'queued'))
    + call('ZCARD', key('jobs', owner, 'status', 'running'))
  if unfinished >= tonumber(most_unfinished) then return {'too_many'} end
  if fields.dataset_id and call('EXISTS', key('dataset', fields.dataset_id)) == 0 then return {'no_dataset'} end
  write_fields(id, fields)
  -- Lists go by this number. It is the time in microseconds, so a restored job finds its place among others.
  local number = math.max(clock[1] * 1e6 + clock[2], (call('HGET', STATE, 'last_number') or 0) + 1)
  number = string.format('%.0f', number)
  call('HSET', STATE, 'last_number', number)
  call('HINCRBY', STATE, 'accepted', 1)
  set(id, 'number', number, 'status', 'queued', 'created_at', now, 'completed', 0)
  enrol(id)
  call('SET', key('job', id, 'request'), request)
  begin_stage(id, plan, chunk_count)
  return {'accepted', id, published}
end

-- A job from a backup, whose request and result are already in place.
function operations.restore(id, fields)
  write_fields(id, cjson.decode(fields))
  enrol(id)
  if not get(id, 'finished_at') then return start_over(id) end
  call('ZADD', FINISHED, get(id, 'finished_at'), id)
  if get(id, 'webhook_status') == 'pending' then call('ZADD', WEBHOOKS, now, id) end
end

-- One result never mixes two engine versions. Once the last worker of a job's version is gone, it starts over.
local function start_over_if_orphaned(id, engine)
  for _, worker in ipairs(live_workers()) do
    if job_of(worker) == get(id, 'engine') then return end
  end
  set(id, 'engine', engine)
  start_over(id)
end

function operations.claim(task, token, lease_ms, engine)
  local id = job_of(task)
  if not call('ZSCORE', QUEUED, task) then return {published} end
  if get(id, 'engine') ~= engine then
    start_over_if_orphaned(id, engine)
    return {published}
  end
  call('ZREM', QUEUED, task)
  call('ZADD', LEASES, now + lease_ms, task)
  call('HSET', HOLDERS, task, token)
  call('HSET', CLAIMED, task, now)
  if get(id, 'status') == 'queued' then
    set_status(id, 'running')
    set(id, 'started_at', now)
  end
  return {published, get(id, 'kind')}
end

-- These operations are for the holder of a task's lease alone.
local held = {}

function held.renew(_, task, lease_ms)
  call('ZADD', LEASES, now + lease_ms, task)
end

function held.release(_, task)
  drop_lease(task)
  queue(task)
end

function held.store_part(id, task, index, part)
  drop_lease(task)
  call('SREM', key('job', id, 'open'), task)
  call('HSET', key('job', id, 'parts'), index, part)
  call('HINCRBY', key('job', id), 'completed', 1)
  fill_window(id)
end

function held.next_stage(id, _, plan, chunk_count)
  call('HINCRBY', key('job', id), 'completed', 1)
  begin_stage(id, plan, chunk_count)
end

function held.succeed(id, _, result, keeps_parts)
  if keeps_parts == '1' then call('RENAME', key('job', id, 'parts'), key('job', id, 'kept')) end
  call('SET', key('job', id, 'result'), result)
  end_job(id, 'succeeded', 'completed', get(id, 'total'))
end

function held.fail(id, _, problem)
  end_job(id, 'failed', 'error', problem)
end

function operations.as_holder(operation, task, token, ...)
  if call('HGET', HOLDERS, task) ~= token then return false end
  held[operation](job_of(task), task, ...)
  return published
end

function operations.cancel(id)
  if get(id, 'status') and not get(id, 'finished_at') then end_job(id, 'cancelled') end
end

function operations.delete(id)
  if not get(id, 'status') then return end
  call('UNLINK', key('job', id, 'request'), key('job', id, 'result'), key('job', id, 'kept'))
  operations.cancel(id)
  for _, index in ipairs(cjson.decode(get(id, 'indexes'))) do call('ZREM', index, id) end
  for _, index in ipairs({status_index(id), FINISHED, WEBHOOKS}) do call('ZREM', index, id) end
  local idempotency = get(id, 'idempotency')
  if idempotency and call('GET', idempotency) == id then call('DEL', idempotency) end
  call('DEL', key('job', id))
end

function operations.expire(age_ms)
  for _, id in ipairs(call('ZRANGEBYSCORE', FINISHED, '-inf', now - age_ms, 'LIMIT', 0, 200)) do operations.delete(id) end
end

-- A taken webhook falls due again, in case its sender dies.
function operations.take_webhooks(count, again_ms)
  local due = call('ZRANGEBYSCORE', WEBHOOKS, '-inf', now, 'LIMIT', 0, count)
  for _, id in ipairs(due) do call('ZADD', WEBHOOKS, now + again_ms, id) end
  return due
end

function operations.settle_webhook(id, status, again_ms)
  if not call('ZSCORE', WEBHOOKS, id) then return end
  call('HINCRBY', key('job', id), 'webhook_attempts', 1)
  set(id, 'webhook_status', status)
  if status == 'pending' then call('ZADD', WEBHOOKS, now + again_ms, id) else call('ZREM', WEBHOOKS, id) end
end

-- The newest members of all the indexes, with numbers below `before`.
function operations.list(before, limit, ...)
  local indexes, found = {...}, {}
  table.sort(indexes, function(a, b) return call('ZCARD', a) < call('ZCARD', b) end)
  while true do
    local batch = call('ZREVRANGEBYSCORE', indexes[1], '(' .. before, '-inf', 'WITHSCORES', 'LIMIT', 0, 200)
    if #batch == 0 then return found end
    for i = 1, #batch, 2 do
      local matches = true
      for j = 2, #indexes do matches = matches and call('ZSCORE', indexes[j], batch[i]) end
      if matches then table.insert(found, batch[i]) end
      if #found == tonumber(limit) then return found end
    end
    before = batch[#batch]
  end
end

function operations.announce(worker, lease_ms)
  call('ZREMRANGEBYSCORE', WORKERS, '-inf', now)
  call('ZADD', WORKERS, now + lease_ms, worker)
end

operations.live_workers = live_workers

-- Redis restarted, or nobody could reach it. That is no task's fault, and living holders get time to renew.
local function forgive_outage(lease_ms)
  local server = string.match(call('INFO', 'server'), 'run_id:(%x+)')
  local before = call('HMGET', STATE, 'server', 'swept_at')
  call('HSET', STATE, 'server', server, 'swept_at', now)
  if server == before[1] and now - before[2] < OUTAGE_MS then return end
  call('DEL', CLAIMED)
  for _, task in ipairs(call('ZRANGE', LEASES, 0, -1)) do call('ZADD', LEASES, now + lease_ms, task) end
end

function operations.sweep(lease_ms, problem)
  forgive_outage(lease_ms)
  -- An unclaimed task's message is lost if the broker is empty, and may be if it is old. A broker that
  -- already holds many duplicates gets no more.
  local waiting = call('LLEN', BROKER)
  if waiting <= 2 * call('ZCARD', QUEUED) then
    local age = waiting == 0 and IN_TRANSIT_MS or REPUBLISH_MS
    for _, task in ipairs(call('ZRANGEBYSCORE', QUEUED, '-inf', now - age, 'LIMIT', 0, 500)) do queue(task) end
  end
  for _, task in ipairs(call('ZRANGEBYSCORE', LEASES, '-inf', now)) do
    local id = job_of(task)
    if call('ZSCORE', LEASES, task) then
      if call('HINCRBY', key('job', id, 'deaths'), task, call('HEXISTS', CLAIMED, task)) >= MOST_DEATHS then
        end_job(id, 'failed', 'error', problem)
      else
        held.release(id, task)
      end
    end
  end
  return published
end

return operations[ARGV[1]](unpack(ARGV, 2))
