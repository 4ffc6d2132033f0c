-- What the readers of the catalogue share.
--
-- KEYS: the items, the change log, and only if they are wanted, the descriptions and the embeddings.

local MOST_BYTES = 1000000

local page, bytes = {}, 0

-- Adds {version, number, JSON, description, embedding}. Returns whether the page is full.
local function add(version, number)
  local row = {version, number, redis.call('HGET', KEYS[1], number)}
  for place = 3, #KEYS do
    row[place + 1] = redis.call('HGET', KEYS[place], number) or ''
  end
  for place = 3, #row do
    bytes = bytes + #row[place]
  end
  page[#page + 1] = row
  return bytes > MOST_BYTES
end

