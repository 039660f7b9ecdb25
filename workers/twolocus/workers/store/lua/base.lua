-- Every change to the store is one atomic operation of this script, whose files `script.py` joins.

local call = redis.call
local function key(...) return 'twolocus:' .. table.concat({...}, ':') end
local STATE, ERASURES = key('state'), key('erasures')

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local microseconds = clock[1] * 1e6 + clock[2]

local operations = {}
