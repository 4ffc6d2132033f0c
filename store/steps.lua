-- The steps of recording, merging and deleting. Each is for one id, and is idempotent.

local MERGE_TYPE = 0xffffffff
local SENT_TIME = '\254'  -- With the time as sent, identifies an id-less event dated in the future.
local WITH_CONTEXT = '{"context":'  -- Starts the details of an event that has one.

local function context_of(details)
  return details and details:sub(1, #WITH_CONTEXT) == WITH_CONTEXT and cjson.decode(details).context
end

local function alias_of(user)
  return redis.call('HGET', ALIASES, user.id)
end

-- The key is an id, or SENT_TIME and a time, and then the item and the type.
local function is_stored_in(history, key)
  local id, item, event_type = struct.unpack('<c8I4I4', key)
  return history:has_id(id, item, event_type)
    or id:byte() == SENT_TIME:byte() and history:has_time(struct.unpack('<I7', id, 2), item, event_type)
end

-- Returns the indexes of the new records, and the outcomes: 1 for each new one, 0 for a duplicate.
local function new_among(history, records)
  local new, outcomes, taken = {}, {}, {}
  for place, record in ipairs(records) do
    local identity, subject, time = struct.unpack('c8c8c7', record)
    local at_own_time = SENT_TIME .. time .. subject
    local key = identity == NO_IDENTITY and at_own_time or identity .. subject
    local is_old = taken[key] or history.is_stored and is_stored_in(history, key)
    outcomes[place] = is_old and '0' or '1'
    if not is_old then
      new[#new + 1], taken[key], taken[at_own_time] = place, true, true
    end
  end
  work = work + 3 * #records
  return new, table.concat(outcomes)
end

-- `stamped` takes a new record and its details, and gives it its arrival and its position.
local function add(user, history, packed, details, has_impression, stamped)
  local records, added = records_in(packed, 0), {}
  local new, outcomes = new_among(history, records)
  work = work + #details / 100
  details = details ~= '' and cjson.decode(details) or {}
  for count, place in ipairs(new) do
    added[count] = stamped(records[place], details[place])
    if (details[place] or '') ~= '' then
      redis.call('HSET', user.details, added[count]:sub(POSITION_AT), details[place])
    end
  end
  if #added > 0 then
    history:add(added)
    count_by_type(added, type_counts, 1)
    if not history.is_stored then
      enlist(user)
    end
    if has_impression == '1' then
      redis.call('ZADD', IMPRESSED, 'NX', redis.call('TIME')[1], user.id)
    end
  end
  return outcomes
end

-- Leaves the id in USERS, where a walk needs it to find a merged visitor's events.
local function erase(user, history)
  for event_type, count in pairs(history:counts()) do
    type_counts[event_type] = (type_counts[event_type] or 0) - count
  end
  if history.is_stored then
    redis.call('HINCRBY', COUNTS, 'users', -1)
  end
  for _, key in ipairs({user.head, user.pages, user.details}) do
    redis.call('UNLINK', key)
  end
  redis.call('ZREM', IMPRESSED, user.id)
end

-- Erases a history, and leaves its token for the trainer to forget.
local function erase_for_good(user)
  local history = history_of(user)
  if history.is_stored then
    redis.call('SADD', DELETED, history.head:sub(1, TOKEN))
  end
  erase(user, history)
end

-- Returns '+' and the outcomes. For a merged visitor it returns '>' and the user's id, or while
-- the visitor's events have yet to be moved, '~' and that id.
function steps.record(user, token, packed, details, has_impression, has_outcome)
  local history, alias = history_of(user, token), alias_of(user)
  if alias then
    return (history.is_stored and '~' or '>') .. alias
  end
  token = history.head:sub(1, TOKEN)
  if has_outcome == '1' then
    mark_stale(user)
  end
  return '+' .. add(user, history, packed, details, has_impression, function(record, own)
    local position = stream(token .. record:sub(ITEM_AT, TIME_AT + 7), context_of(own))
    return record:sub(1, TIME_AT + 7) .. struct.pack('<i8i8', tick(), position)
  end)
end

-- Returns the user that this id stands for, its number of visitors, and whether it has a history.
function steps.look(user)
  return {alias_of(user) or user.id, redis.call('HLEN', user.visitors), redis.call('EXISTS', user.head)}
end

-- Lists a visitor under this user. Returns false if this id has itself become a visitor's.
-- The entry is 0 at first, the copies' `arrival` while copying, and its negative once that is done.
function steps.expect(user, visitor)
  local is_listed = tonumber(redis.call('HGET', user.visitors, visitor))
  return not alias_of(user) and (is_listed or redis.call('HSET', user.visitors, visitor, 0)) and true
end

-- Stops any copying, ahead of a deletion. If that is cut short, a later merge starts afresh.
function steps.cancel(user, visitor)
  if redis.call('HEXISTS', user.visitors, visitor) == 1 then
    redis.call('HSET', user.visitors, visitor, '')
  end
end

-- Aliases this id to the user, which freezes its history. Returns whether it is that user's alias.
function steps.redirect(visitor, user_id)
  if not alias_of(visitor) and redis.call('EXISTS', visitor.visitors) == 0 then
    redis.call('HSET', ALIASES, visitor.id, user_id)
    redis.call('SADD', MERGING, visitor.id)
  end
  return alias_of(visitor) == user_id
end

-- Adds some of a visitor's events. Returns the user's token and whether copying is done, or false
-- if the user has been deleted. Once it is done, repeats add nothing: they might undo a deletion.
function steps.copy(user, visitor, is_last, token, packed, details, has_impression)
  local arrival, history = tonumber(redis.call('HGET', user.visitors, visitor)), history_of(user, token)
  if not arrival then
    return false
  end
  token = history.head:sub(1, TOKEN)
  if arrival >= 0 then
    arrival = arrival > 0 and arrival or tick()
    add(user, history, packed, details, has_impression, function(record)
      return record:sub(1, TIME_AT + 7) .. struct.pack('<i8', arrival) .. record:sub(POSITION_AT)
    end)
    arrival = is_last == '1' and -arrival or arrival
    redis.call('HSET', user.visitors, visitor, string.format('%d', arrival))
    mark_stale(user)
  end
  return {token, arrival < 0}
end

-- Drops the history of a visitor that has been copied, and tells the trainer whose it was.
function steps.retire(visitor, user_id, user_token)
  if alias_of(visitor) == user_id then
    local history = history_of(visitor)
    local token = history.head:sub(1, TOKEN)
    if history.is_stored and token ~= user_token then
      stream(token .. struct.pack('<I4I4', 0, MERGE_TYPE) .. user_token)
    end
    erase(visitor, history)
    mark_stale(visitor)
    redis.call('SREM', MERGING, visitor.id)
  end
end

-- Drops all that is left of a visitor of that user.
function steps.forget(visitor, user_id)
  if alias_of(visitor) == user_id then
    erase_for_good(visitor)
    redis.call('SREM', MERGING, visitor.id)
    redis.call('HDEL', ALIASES, visitor.id)
    redis.call('ZREM', USERS, visitor.id)
  end
end

-- Returns the visitors that were listed, or false if the id has just become a visitor's.
function steps.delete(user)
  if alias_of(user) then
    return false
  end
  local visitors = redis.call('HKEYS', user.visitors)
  erase_for_good(user)
  redis.call('ZREM', USERS, user.id)
  redis.call('UNLINK', user.visitors)
  return visitors
end

function steps.unlist(user, visitor)
  redis.call('HDEL', user.visitors, visitor)
end

-- Returns how many of these records it removed, or for a merged visitor the user's id.
function steps.remove(user, packed)
  local alias, history = alias_of(user), history_of(user)
  if alias then
    return alias
  end
  local removed = history:remove(records_in(packed, 0))
  count_by_type(removed, type_counts, -1)
  mark_stale(user)
  if redis.call('EXISTS', user.details) == 1 then
    for _, record in ipairs(removed) do
      redis.call('HDEL', user.details, record:sub(POSITION_AT))
    end
  end
  if #history.head == HEADER then
    erase(user, history)
    redis.call('ZREM', USERS, user.id)
  end
  return #removed
end

-- Schedules the user's next expiry by their oldest impression, or unschedules it if none is left.
function steps.note_impressions(user, oldest_seconds, types)
  local counts = history_of(user):counts()
  for _, event_type in ipairs(cjson.decode(types)) do
    if counts[event_type] then
      return redis.call('ZADD', IMPRESSED, oldest_seconds, user.id)
    end
  end
  redis.call('ZREM', IMPRESSED, user.id)
end

