-- Creates items or changes the given fields. Each real change raises the catalogue's version.
--
-- KEYS: the state, the numbers, the items, the change log.
-- ARGV: one JSON object per item, with `item_id` and the fields to set. A null removes its field.
-- Returns the items' numbers.

local function same(left, right)
  return cjson.encode({left}) == cjson.encode({right})
end

local numbers = {}
for place, json in ipairs(ARGV) do
  local change = cjson.decode(json)
  local number = redis.call('HGET', KEYS[2], change.item_id)
  local item = number and cjson.decode(redis.call('HGET', KEYS[3], number)) or {}
  if change.deleted == true and not item.deleted then
    item = {}
  end
  local changed = false
  for field, value in pairs(change) do
    if value == cjson.null then
      value = nil
    end
    changed = changed or not same(value, item[field])
    item[field] = value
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
  numbers[place] = tonumber(number)
end
return numbers
