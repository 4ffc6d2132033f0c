-- Creates items or changes the given fields. Each real change raises the catalogue's version.
--
-- KEYS: the state, the item numbers, the items, the change log, the descriptions, the embeddings.
-- ARGV: the most numeric attributes per item, or 0 for any; the `added_at` of new items, or '';
--       then for each item a JSON object, its description and its embedding. The object has
--       `item_id` and the fields to set, and a null removes its field. The other two are '' to keep
--       what is stored, or '=' and the new value.
-- Returns for each item its number, or false if it has too many numeric attributes, or a list of
-- the other embeddings' size in bytes if its own differs. It stops early rather than stall Redis.

local MOST_BYTES = 200000

local DESCRIPTIONS, EMBEDDINGS = KEYS[5], KEYS[6]

local most_numbers, now, numbers, bytes = tonumber(ARGV[1]), ARGV[2], {}, 0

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

-- The size of another item's embedding, if one has any. They are all of one size.
local function embedding_bytes(number)
  for _, other in ipairs(redis.call('HRANDFIELD', EMBEDDINGS, 2)) do
    if other ~= number then
      return redis.call('HSTRLEN', EMBEDDINGS, other)
    end
  end
end

-- Stores a description or an embedding, and returns whether that changed it.
local function put(key, number, given)
  local value = given:sub(2)
  if value == '' then
    return given ~= '' and redis.call('HDEL', key, number) == 1
  end
  return redis.call('HGET', key, number) ~= value and redis.call('HSET', key, number, value)
end

local function upsert(change, description, embedding)
  local number = redis.call('HGET', KEYS[2], change.item_id)
  local stored = number and redis.call('HGET', KEYS[3], number) or '{}'
  local item, changed, growth = cjson.decode(stored), false, 0
  bytes = bytes + #stored
  local others = #embedding > 1 and embedding_bytes(number)
  if others and others ~= #embedding - 1 then
    return {others}
  end
  if not number and now ~= '' then
    item.added_at = now
  end
  if change.deleted == true and not item.deleted then
    item, description, embedding = {added_at = item.added_at}, '=', '='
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
  changed = put(DESCRIPTIONS, number, description) or changed
  changed = put(EMBEDDINGS, number, embedding) or changed
  if changed then
    redis.call('HSET', KEYS[3], number, cjson.encode(item))
    -- The log keeps only each item's latest change, so it never needs trimming.
    redis.call('ZADD', KEYS[4], redis.call('HINCRBY', KEYS[1], 'version', 1), number)
  end
  return tonumber(number)
end

for place = 3, #ARGV, 3 do
  local change, description, embedding = unpack(ARGV, place, place + 2)
  numbers[place / 3] = upsert(cjson.decode(change), description, embedding)
  bytes = bytes + #change + (#description + #embedding) / 8  -- These two are not parsed.
  if bytes > MOST_BYTES then
    break
  end
end
return numbers
