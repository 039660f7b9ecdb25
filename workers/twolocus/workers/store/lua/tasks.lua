-- Whose turn it is, and the leases on tasks.
--
-- A seat is "worker/index": a place in one worker's pool, which a new process inherits from a dead one. A lease's
-- token is "seat/line/nonce". Each worker serves the line "all" with a set number of seats, and "small" with one more.
-- While long steps hold all the others, that one also takes the short steps of any job.

local BROKER = key('tasks')
local MOST_DEATHS, OUTAGE_MS, LONG_STEP_MS = 3, 5000, 2000

local function leases()
  local found, flat = {}, call('HGETALL', HOLDERS)
  for i = 1, #flat, 2 do
    local worker, index, line = string.match(flat[i + 1], '^(.*)/(%d+)/(%a+)/')
    if worker then table.insert(found, {task = flat[i], worker = worker, seat = worker .. '/' .. index, line = line}) end
  end
  return found
end

local function queued_task(id)
  for _, task in ipairs(call('SMEMBERS', key('job', id, 'open'))) do
    if call('ZSCORE', QUEUED, task) then return task end
  end
end

-- One result never mixes two engine versions. Once the last worker of a job's version is gone, any may start it over.
local function may_run(id, engine)
  if not engine or get(id, 'engine') == engine then return true end
  for _, worker in ipairs(live_workers()) do
    if job_of(worker) == get(id, 'engine') then return false end
  end
  return true
end

local function next_in_line(line, engine, passes_over)
  for _, owner in ipairs(call('ZRANGE', key('line', line), 0, -1)) do
    for place = 0, call('ZCARD', key('line', line, owner)) - 1 do
      local id = call('ZRANGE', key('line', line, owner), place, place)[1]
      if not (passes_over and passes_over(id)) and queued_task(id) and may_run(id, engine) then return id end
    end
  end
end

local function has_long_step(id) return get(id, 'is_long') == '1' end
local function has_run_long(task) return now - (call('HGET', CLAIMED, task) or 0) > LONG_STEP_MS end

-- How many messages Celery should carry: one for each worker, if a free seat could take a queued task.
function operations.calls()
  if call('LLEN', BROKER) > 0 or call('EXISTS', QUEUED) == 0 then return 0 end
  local free, seen, workers, held_up = {all = 0, small = 0}, {}, 0, false
  for _, seat in ipairs(live_workers()) do
    local worker = string.match(seat, '^[^:]+:([^/]+)')
    if not seen[worker] then seen[worker], workers = true, workers + 1 end
    free.all, free.small = free.all + 1, workers
  end
  for _, lease in ipairs(leases()) do
    if seen[lease.worker] then free[lease.line] = free[lease.line] - 1 end
    held_up = held_up or has_run_long(lease.task)
  end
  return (free.all > 0 or (free.small > 0 and (held_up or next_in_line('small')))) and workers or 0
end

-- `last` is the job of the process's last task. It goes on if its turn is not over, or if it needs only combining.
function operations.claim(seat, nonce, lease_ms, engine, seats, last, in_turn)
  local worker, busy, held_up = string.match(seat, '^[^/]+'), 0, true
  for _, lease in ipairs(leases()) do
    if lease.worker == worker and lease.seat ~= seat and lease.line == 'all' then
      busy, held_up = busy + 1, held_up and has_run_long(lease.task)
    end
  end
  local line = busy < tonumber(seats) and 'all' or 'small'
  local following = queued_task(last)
  local goes_on = following and (in_turn == '1' or string.find(following, ':combine$'))
    and call('ZSCORE', key('line', line, get(last, 'owner')), last) and may_run(last, engine)
  local id = goes_on and last or next_in_line(line, engine)
  local served = id and line or 'all'
  id = id or (line == 'small' and held_up and next_in_line('all', engine, has_long_step))
  if not id then return end
  if get(id, 'engine') ~= engine then
    set(id, 'engine', engine)
    start_over(id)
  end
  local task, token = queued_task(id), table.concat({seat, line, nonce}, '/')
  call('ZREM', QUEUED, task)
  call('ZADD', LEASES, now + lease_ms, task)
  call('HSET', HOLDERS, task, token)
  call('HSET', CLAIMED, task, now)
  call('ZADD', key('line', served), microseconds, get(id, 'owner'))
  call('ZADD', key('line', 'all', get(id, 'owner')), microseconds, id)
  if get(id, 'status') == 'queued' then
    set_status(id, 'running')
    set(id, 'started_at', now)
  end
  return {task, token, get(id, 'kind'), operations.calls()}
end

-- Redis restarted, or nobody could reach it. That is no task's fault, and living holders get time to renew.
local function forgive_outage(lease_ms)
  local server = string.match(call('INFO', 'server'), 'run_id:(%x+)')
  local before = call('HMGET', STATE, 'server', 'swept_at')
  call('HSET', STATE, 'server', server, 'swept_at', now)
  if server == before[1] and now - before[2] < OUTAGE_MS then return end
  call('DEL', CLAIMED)
  for _, task in ipairs(call('ZRANGEBYSCORE', LEASES, '-inf', now + lease_ms / 2)) do
    call('ZADD', LEASES, now + lease_ms / 2, task)
  end
end

-- These operations are for the holder of a task's lease alone.
local held = {}

function held.renew(_, task, lease_ms)
  call('ZADD', LEASES, now + lease_ms, task)
end

-- Whether the task holds the seat that is kept for small jobs, while another job could use it better.
function held.is_in_the_way(id, task, engine)
  if not string.find(call('HGET', HOLDERS, task), '/small/') then return end
  local function is_own(other) return other == id end
  local function is_own_or_long(other) return other == id or has_long_step(other) end
  local waiting = next_in_line('small', engine, is_own) or (has_run_long(task) and next_in_line('all', engine, is_own_or_long))
  return waiting and 1
end

function held.release(_, task)
  drop_lease(task)
  call('ZADD', QUEUED, now, task)
end

function held.give_way(id, task)
  if has_run_long(task) then set(id, 'is_long', 1) end
  held.release(id, task)
  leave_line('small', id)
end

local function count_death(id, task, problem)
  local deaths = call('HINCRBY', key('job', id, 'deaths'), task, call('HEXISTS', CLAIMED, task))
  if deaths >= MOST_DEATHS then end_job(id, 'failed', 'error', problem) else held.release(id, task) end
end

function held.try_again(id, task, lease_ms, problem)
  call('ZREM', LEASES, task) -- First, since past its `maxmemory` Redis lets only a removal begin a script.
  forgive_outage(lease_ms)
  count_death(id, task, problem)
end

function held.store_part(id, task, index, part)
  drop_lease(task)
  call('SREM', key('job', id, 'open'), task)
  call('HSET', key('job', id, 'parts'), index, part)
  call('HINCRBY', key('job', id), 'completed', 1)
  call('HINCRBY', key('job', id), 'part_bytes', #part)
  estimate_time_left(id)
  fill_window(id)
  measure(id)
end

function held.shelve(id, _, name, content)
  call('HINCRBY', key('job', id), 'shelf_bytes', #content * call('HSETNX', key('job', id, 'shelf'), name, content))
  measure(id)
end

function held.next_stage(id, _, ...)
  call('HINCRBY', key('job', id), 'completed', 1)
  begin_stage(id, ...)
end

function held.succeed(id, _, result, artifacts, keeps_parts)
  if keeps_parts == '1' then call('RENAME', key('job', id, 'parts'), key('job', id, 'kept')) end
  call('SET', key('job', id, 'result'), result)
  end_job(id, 'succeeded', 'completed', get(id, 'total'), 'artifacts', artifacts)
end

function held.fail(id, _, problem)
  end_job(id, 'failed', 'error', problem)
end

function operations.as_holder(operation, task, token, ...)
  if call('HGET', HOLDERS, task) ~= token then return end
  return held[operation](job_of(task), task, ...) or 0
end

function operations.announce(seat, lease_ms)
  call('ZREMRANGEBYSCORE', WORKERS, '-inf', now)
  call('ZADD', WORKERS, now + lease_ms, seat)
end

-- A new process knows that the one before it is dead, so that one's lease need not run out first.
function operations.take_seat(seat)
  for _, lease in ipairs(leases()) do
    if lease.seat == seat then call('ZADD', LEASES, now, lease.task) end
  end
end

function operations.sweep(lease_ms, problem)
  forgive_outage(lease_ms)
  for _, task in ipairs(call('ZRANGEBYSCORE', LEASES, '-inf', now)) do
    if call('ZSCORE', LEASES, task) then count_death(job_of(task), task, problem) end
  end
  return operations.calls()
end
