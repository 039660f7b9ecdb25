-- Notices that are due.

-- `sending` counts each owner's notices under way. A taken notice falls due again, in case its sender dies.
function operations.take_webhooks(count, most_each, sending, again_ms)
  sending = cjson.decode(sending)
  local taken = {}
  for _, id in ipairs(call('ZRANGEBYSCORE', WEBHOOKS, '-inf', now, 'LIMIT', 0, 5000)) do
    if #taken == tonumber(count) then break end
    local owner = get(id, 'owner')
    sending[owner] = (sending[owner] or 0) + 1
    if sending[owner] <= tonumber(most_each) then
      call('ZADD', WEBHOOKS, now + again_ms, id)
      table.insert(taken, {id, owner})
    end
  end
  return taken
end

function operations.settle_webhook(id, status, again_ms)
  if not call('ZSCORE', WEBHOOKS, id) then return end
  call('HINCRBY', key('job', id), 'webhook_attempts', 1)
  set(id, 'webhook_status', status)
  if status == 'pending' then call('ZADD', WEBHOOKS, now + again_ms, id) else call('ZREM', WEBHOOKS, id) end
end
