-- A job's life. A task is "job:stage:step", where the step is a chunk's index, "combine" or "prepare".
-- An open task is either queued or leased.

local QUEUED, LEASES, HOLDERS, CLAIMED = key('queued'), key('leases'), key('holders'), key('claimed')
local WORKERS, FINISHED, WEBHOOKS = key('workers'), key('finished'), key('webhooks')
local MOST_STEPS_OF_SMALL_JOB = 8

local function get(id, field) return call('HGET', key('job', id), field) end
local function set(id, ...) call('HSET', key('job', id), ...) end
local function job_of(task) return string.match(task, '^[^:]+') end
local function status_index(id) return key('jobs', get(id, 'owner'), 'status', get(id, 'status')) end
local function indexes_of(id)
  local indexes, dataset = cjson.decode(get(id, 'indexes')), get(id, 'dataset_id')
  if dataset then table.insert(indexes, key('jobs', get(id, 'owner'), 'dataset', dataset)) end
  return indexes
end
local function live_workers() return call('ZRANGEBYSCORE', WORKERS, now, '+inf') end
operations.live_workers = live_workers

-- There are two lines of unfinished jobs, "all" and "small". Each orders the owners, and each owner's jobs.
local function join_line(line, id, place)
  call('ZADD', key('line', line), 'NX', 0, get(id, 'owner'))
  call('ZADD', key('line', line, get(id, 'owner')), 'NX', place, id)
end

local function leave_line(line, id)
  local owner = get(id, 'owner')
  call('ZREM', key('line', line, owner), id)
  if call('EXISTS', key('line', line, owner)) == 0 then call('ZREM', key('line', line), owner) end
end

local function measure(id)
  local parts = (get(id, 'part_bytes') or 0) + (get(id, 'shelf_bytes') or 0)
  local promised = get(id, 'finished_at') and 0 or math.max(0, (get(id, 'kept_bytes') or 0) - parts)
  local size = RECORD_BYTES + parts + promised
  for _, name in ipairs({'request', 'plan', 'result'}) do size = size + call('STRLEN', key('job', id, name)) end
  charge(key('job', id), size, promised)
end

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

local function open(id, step)
  local task = table.concat({id, get(id, 'stage'), step}, ':')
  call('SADD', key('job', id, 'open'), task)
  call('ZADD', QUEUED, now, task)
end

local function clear_stage(id)
  for _, task in ipairs(call('SMEMBERS', key('job', id, 'open'))) do
    call('ZREM', QUEUED, task)
    drop_lease(task)
  end
  call('UNLINK', key('job', id, 'open'), key('job', id, 'plan'), key('job', id, 'parts'), key('job', id, 'deaths'))
  if call('EXISTS', key('job', id, 'kept')) == 0 then set(id, 'part_bytes', 0) end
end

-- What a job's stages keep apart from their plans lasts until it ends or starts over.
local function clear_work(id)
  clear_stage(id)
  call('UNLINK', key('job', id, 'shelf'))
  call('HDEL', key('job', id), 'shelf_bytes', 'seconds_left')
end

-- From the pace of this stage's chunks so far.
local function estimate_time_left(id)
  local began, count = math.max(get(id, 'stage_began'), get(id, 'started_at')), get(id, 'chunk_count')
  local share = call('HLEN', key('job', id, 'parts')) / count
  set(id, 'seconds_left', math.ceil((now - began) / 1000 / share * (1 - share + get(id, 'later_share'))))
end

-- A job has only as many chunks open as there are workers, so the queue stays short however large the jobs.
local function fill_window(id)
  local following, count = tonumber(get(id, 'next_chunk')), tonumber(get(id, 'chunk_count'))
  local already_open = call('SCARD', key('job', id, 'open'))
  if following == count and already_open == 0 then return open(id, 'combine') end
  local last = math.min(count, following + math.max(2, #live_workers()) - already_open) - 1
  for index = following, last do open(id, index) end
  set(id, 'next_chunk', math.max(following, last + 1))
end

local function begin_stage(id, plan, chunk_count, kept_bytes, has_long_step, later_share)
  clear_stage(id)
  call('SET', key('job', id, 'plan'), plan)
  call('HINCRBY', key('job', id), 'stage', 1)
  local total = get(id, 'completed') + chunk_count + 1
  set(id, 'next_chunk', 0, 'chunk_count', chunk_count, 'total', total, 'kept_bytes', kept_bytes, 'is_long', has_long_step)
  set(id, 'stage_began', now, 'later_share', later_share)
  if total > MOST_STEPS_OF_SMALL_JOB or has_long_step == '1' then leave_line('small', id) end
  fill_window(id)
  measure(id)
end

local function start_over(id)
  clear_work(id)
  call('HINCRBY', key('job', id), 'stage', 1)
  set(id, 'completed', 0, 'is_long', 1)
  open(id, 'prepare')
  measure(id)
end

local function end_job(id, status, ...)
  clear_work(id)
  set_status(id, status)
  set(id, 'finished_at', now, ...)
  measure(id)
  leave_line('all', id)
  leave_line('small', id)
  call('HINCRBY', STATE, status, 1)
  call('ZADD', FINISHED, now, id)
  if get(id, 'webhook_url') then call('ZADD', WEBHOOKS, now, id) end
  if get(id, 'dataset_id') then call('SREM', key('dataset', get(id, 'dataset_id'), 'users'), id) end
  -- A Redis user without channels must still be able to end a job.
  redis.pcall('PUBLISH', key('ended'), id)
end

-- Derives from a job's own keys all that the store keeps about it. Repeating this changes nothing.
function operations.enrol(id)
  local number = get(id, 'number')
  if not number then return end
  for _, index in ipairs(indexes_of(id)) do call('ZADD', index, number, id) end
  call('ZADD', status_index(id), number, id)
  if get(id, 'idempotency') then call('SETNX', get(id, 'idempotency'), id) end
  set(id, 'part_bytes', hash_bytes(key('job', id, 'parts')) + hash_bytes(key('job', id, 'kept')))
  measure(id)
  if get(id, 'finished_at') then return end
  join_line('all', id, number)
  if get(id, 'dataset_id') then call('SADD', key('dataset', get(id, 'dataset_id'), 'users'), id) end
end

local function write_fields(id, fields)
  for field, value in pairs(fields) do set(id, field, value) end
end

-- With an empty plan, a worker prepares the job, and `kept_bytes` are reserved for the plan.
function operations.accept(id, fields, request, most_unfinished, limits, plan, chunk_count, kept_bytes, has_long_step, later_share)
  fields = cjson.decode(fields)
  local owner, dataset = fields.owner, fields.dataset_id
  local earlier = fields.idempotency and call('GET', fields.idempotency)
  if earlier or get(id, 'status') then return {'exists', earlier or id} end
  if call('ZCARD', key('line', 'all', owner)) >= tonumber(most_unfinished) then return {'too_many'} end
  if dataset and dataset ~= 'example' and call('EXISTS', key('dataset', dataset)) == 0 then return {'no_dataset'} end
  local shortage = operations.shortage(owner, #request + #plan + kept_bytes, limits)
  if shortage then return shortage end
  write_fields(id, fields)
  -- Lists go by this number. It is the time in microseconds, so a restored job finds its place among others.
  local number = string.format('%.0f', math.max(microseconds, (call('HGET', STATE, 'last_number') or 0) + 1))
  call('HSET', STATE, 'last_number', number)
  call('HINCRBY', STATE, 'accepted', 1)
  set(id, 'number', number, 'status', 'queued', 'created_at', now, 'completed', 0, 'total', 1)
  call('SET', key('job', id, 'request'), request)
  operations.enrol(id)
  if plan == '' then
    set(id, 'kept_bytes', kept_bytes)
    start_over(id)
  else
    join_line('small', id, '-' .. number)
    begin_stage(id, plan, chunk_count, kept_bytes, has_long_step, later_share)
  end
  return {'accepted', id}
end

-- A job from a backup, whose request and result are already in place.
function operations.restore(id, fields)
  write_fields(id, cjson.decode(fields))
  call('HDEL', key('job', id), 'stored_bytes', 'promised_bytes')
  operations.enrol(id)
  if not get(id, 'finished_at') then return start_over(id) end
  call('ZADD', FINISHED, get(id, 'finished_at'), id)
  if get(id, 'webhook_status') == 'pending' then call('ZADD', WEBHOOKS, now, id) end
end

function operations.annotate(id, fields)
  if get(id, 'status') then write_fields(id, cjson.decode(fields)) end
end

function operations.cancel(id)
  if get(id, 'status') and not get(id, 'finished_at') then end_job(id, 'cancelled') end
end

function operations.delete(id)
  if not get(id, 'status') then return end
  call('UNLINK', key('job', id, 'request'), key('job', id, 'result'), key('job', id, 'kept'))
  operations.cancel(id)
  for _, index in ipairs(indexes_of(id)) do call('ZREM', index, id) end
  for _, index in ipairs({status_index(id), FINISHED, WEBHOOKS}) do call('ZREM', index, id) end
  local idempotency = get(id, 'idempotency')
  if idempotency and call('GET', idempotency) == id then call('DEL', idempotency) end
  charge(key('job', id), 0, 0)
  call('DEL', key('job', id))
  call('ZADD', ERASURES, now, id)
end

function operations.expire(age_ms)
  for _, id in ipairs(call('ZRANGEBYSCORE', FINISHED, '-inf', now - age_ms, 'LIMIT', 0, 200)) do operations.delete(id) end
end

-- The newest members of all the indexes, with numbers below `before`, that were created from one time up to another.
function operations.list(before, limit, earliest, latest, ...)
  local indexes, found = {...}, {}
  table.sort(indexes, function(a, b) return call('ZCARD', a) < call('ZCARD', b) end)
  while true do
    local batch = call('ZREVRANGEBYSCORE', indexes[1], '(' .. before, '-inf', 'WITHSCORES', 'LIMIT', 0, 200)
    if #batch == 0 then return found end
    for i = 1, #batch, 2 do
      local created = tonumber(get(batch[i], 'created_at'))
      if created < tonumber(earliest) then return found end
      local matches = created < tonumber(latest)
      for j = 2, #indexes do matches = matches and call('ZSCORE', indexes[j], batch[i]) end
      if matches then table.insert(found, batch[i]) end
      if #found == tonumber(limit) then return found end
    end
    before = batch[#batch]
  end
end
