-- Creates items or changes the given fields. Each real change raises the catalogue's version.
--
-- KEYS: the state, the item numbers, the items, the change log.
-- ARGV: the most numeric attributes per item, or 0 for any; then one JSON object per item, with
--       `item_id` and the fields to set. A null removes its field.
-- Returns each item's number, or false if refused. It stops early rather than stall Redis.

local MOST_BYTES = 200000

local most_numbers, numbers, bytes = tonumber(ARGV[1]), {}, 0

local function same(left, right)
  return left == right or type(left) == 'table' and cjson.encode({left}) == cjson.encode({right})
end

local function count_numbers(item)
  local count = 0
  for field in pairs(item) do
    count = count + (field:sub(1, 1) == '#' and 1 or 0)
  end
  return count
end

local function upsert(change)
  local number = redis.call('HGET', KEYS[2], change.item_id)
  local stored = number and redis.call('HGET', KEYS[3], number) or '{}'
  local item, changed, growth = cjson.decode(stored), false, 0
  bytes = bytes + #stored
  if change.deleted == true and not item.deleted then
    item = {}
  end
  for field, value in pairs(change) do
    if value == cjson.null then
      value = nil
    end
    changed = changed or not same(value, item[field])
    if field:sub(1, 1) == '#' then
      growth = growth + (value and 1 or 0) - (item[field] and 1 or 0)
    end
    item[field] = value
  end
  if growth > 0 and most_numbers > 0 and count_numbers(item) > most_numbers then
    return false
  end
  if not number then
    number = redis.call('HINCRBY', KEYS[1], 'items', 1) - 1
    redis.call('HSET', KEYS[2], change.item_id, number)
  end
  if changed then
    redis.call('HSET', KEYS[3], number, cjson.encode(item))
    -- The log keeps only each item's latest change, so it never needs trimming.
    redis.call('ZADD', KEYS[4], redis.call('HINCRBY', KEYS[1], 'version', 1), number)
  end
  return tonumber(number)
end

for place = 2, #ARGV do
  numbers[place - 1] = upsert(cjson.decode(ARGV[place]))
  bytes = bytes + #ARGV[place]
  if bytes > MOST_BYTES then
    break
  end
end
return numbers
