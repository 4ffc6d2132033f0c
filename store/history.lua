-- A user's history, short or long; both have the same methods, which take records in history order.
-- `head` is the string at events:USER. See docs/storage.md, and core/events.py for the record.

local TOKEN, HEADER, RECORD, MOST_SHORT = 8, 9, 40, 1000
local ITEM_AT, TYPE_AT, TIME_AT, POSITION_AT = 9, 13, 17, 33
local NO_IDENTITY = ('\0'):rep(8)
local REWRITTEN_UP_TO_BYTES = 2048  -- Extending a string would double its allocation.

local function type_of(record)
  return (struct.unpack('<I4', record, TYPE_AT))
end

local function records_in(text, start)
  local records = {}
  for at = start + 1, #text, RECORD do
    records[#records + 1] = text:sub(at, at + RECORD - 1)
  end
  work = work + #records / 2
  return records
end

local function count_by_type(records, counts, step)
  for _, record in ipairs(records) do
    local event_type = type_of(record)
    counts[event_type] = (counts[event_type] or 0) + step
  end
  return counts
end

-- The long form: `head` has the counts by type, and each type has four lanes (see lanes.lua).

local TIMELINE = {letter = 't', width = 36, sorted_by = 24, most = 64}
local BY_ITEM = {letter = 'i', width = 24, sorted_by = 24, most = 32}
local BY_ID = {letter = 'd', width = 12, sorted_by = 12, most = 48}
local ITEM_SET = {letter = 's', width = 8, sorted_by = 4, most = 128}  -- Words of a bitmap.

local Long = {}
Long.__index = Long

local function timeline_row(record)
  local item, _, time, arrival, position = struct.unpack('<I4I4i8i8i8', record, ITEM_AT)
  return struct.pack('>i8i8i8I4', time, arrival, position, item) .. record:sub(1, 8)
end

function Long:counts()
  local counts = {}
  for at = HEADER + 1, #self.head, 8 do
    local event_type, count = struct.unpack('<I4I4', self.head, at)
    counts[event_type] = count
  end
  return counts
end

function Long:has_id(identity, item, event_type)
  return lane(self.pages, BY_ID, event_type):find(struct.pack('>I4', item) .. identity)
end

function Long:has_time(time, item, event_type)
  return lane(self.pages, BY_ITEM, event_type):find(struct.pack('>I4i8', item, time))
end

function Long:change_item_set(event_type, items, dropping)
  local set, by_item = lane(self.pages, ITEM_SET, event_type), lane(self.pages, BY_ITEM, event_type)
  local before, after, kept, emptied = {}, {}, {}, {}
  for item in pairs(items) do
    if not (dropping and by_item:find(struct.pack('>I4', item))) then
      local word, own = math.floor(item / 32), bit.lshift(1, item % 32)
      if not before[word] then
        before[word] = struct.unpack('>i4', set:find(struct.pack('>I4', word)) or NO_IDENTITY, 5)
      end
      local bits = after[word] or before[word]
      after[word] = dropping and bit.band(bits, bit.bnot(own)) or bit.bor(bits, own)
    end
  end
  for word, bits in pairs(after) do
    if bits ~= before[word] then
      table.insert(bits == 0 and emptied or kept, struct.pack('>I4i4', word, bits))
    end
  end
  set:change(kept)
  set:change(emptied, true)
end

function Long:change(records, dropping)
  local by_type = {}
  for _, record in ipairs(records) do
    local item, event_type, time, arrival, position = struct.unpack('<I4I4i8i8i8', record, ITEM_AT)
    local rows = by_type[event_type] or {timeline = {}, by_item = {}, by_id = {}, items = {}}
    by_type[event_type], rows.items[item] = rows, true
    table.insert(rows.timeline, timeline_row(record))
    table.insert(rows.by_item, struct.pack('>I4i8I6I6', item, time, arrival, position))
    if record:sub(1, 8) ~= NO_IDENTITY then
      table.insert(rows.by_id, struct.pack('>I4', item) .. record:sub(1, 8))
    end
  end
  for event_type, rows in pairs(by_type) do
    lane(self.pages, TIMELINE, event_type):change(rows.timeline, dropping)
    lane(self.pages, BY_ITEM, event_type):change(rows.by_item, dropping)
    lane(self.pages, BY_ID, event_type):change(rows.by_id, dropping)
    self:change_item_set(event_type, rows.items, dropping)
  end
  local parts = {self.head:sub(1, TOKEN), 'L'}
  for event_type, count in pairs(count_by_type(records, self:counts(), dropping and -1 or 1)) do
    parts[#parts + 1] = count > 0 and struct.pack('<I4I4', event_type, count) or ''
  end
  self.head = table.concat(parts)
  redis.call('SET', self.key, self.head)
end

function Long:add(records)
  self:change(records)
end

-- Returns the records that were present.
function Long:remove(records)
  local found = {}
  for _, record in ipairs(records) do
    if lane(self.pages, TIMELINE, type_of(record)):find(timeline_row(record)) then
      found[#found + 1] = record
    end
  end
  self:change(found, true)
  return found
end

-- The short form: `head` has the records themselves.

local Short = {}
Short.__index = Short

function Short:counts()
  return count_by_type(records_in(self.head, HEADER), {}, 1)
end

-- The offset in `head` at which a record with this sort key belongs.
function Short:bytes_before(time, arrival, position)
  local low, high = 0, (#self.head - HEADER) / RECORD
  local middle = high - 1  -- Most events are the newest.
  while low < high do
    local t, a, p = struct.unpack('<i8i8i8', self.head, HEADER + middle * RECORD + TIME_AT)
    if t < time or t == time and (a < arrival or a == arrival and p < position) then
      low = middle + 1
    else
      high = middle
    end
    middle = math.floor((low + high) / 2)
  end
  return HEADER + low * RECORD
end

-- A substring search, which is quick since few bytes match a hash's first byte (unless that is 0).
function Short:has_id(identity, item, event_type)
  local wanted, at = identity .. struct.pack('<I4I4', item, event_type), HEADER
  work = work + #self.head / (identity:byte() == 0 and 100 or 5000)
  repeat
    at = string.find(self.head, wanted, at + 1, true)
  until not at or (at - HEADER) % RECORD == 1
  return at
end

function Short:has_time(time, item, event_type)
  for at = self:bytes_before(time, 0, 0) + ITEM_AT, #self.head, RECORD do
    local own_item, own_type, own_time = struct.unpack('<I4I4i8', self.head, at)
    work = work + 0.2
    if own_time ~= time or own_item == item and own_type == event_type then
      return own_time == time
    end
  end
end

function Short:add(records)
  local head = self.head
  if (#head - HEADER) / RECORD + #records > MOST_SHORT then
    local all = records_in(head .. table.concat(records), HEADER)
    self.head = head:sub(1, HEADER)
    return setmetatable(self, Long):add(all)
  end
  -- Lua hashes every string that it makes, so the part that stays is copied only once.
  local parts, start, copied = {}, nil, nil
  for place, record in ipairs(records) do
    local stop = copied == #head and copied or self:bytes_before(struct.unpack('<i8i8i8', record, TIME_AT))
    parts[place] = (copied or stop) == stop and record or head:sub(copied + 1, stop) .. record
    start, copied = start or stop, stop
  end
  local tail = table.concat(parts) .. head:sub(copied + 1)
  if start + #tail <= REWRITTEN_UP_TO_BYTES or #head == HEADER then
    redis.call('SET', self.key, (start == #head and head or head:sub(1, start)) .. tail)
  else
    redis.call('SETRANGE', self.key, start, tail)
  end
  work = work + #tail / 200
  self.head = nil  -- No step reads it again.
end

function Short:remove(records)
  local is_given, kept, found = {}, {self.head:sub(1, HEADER)}, {}
  for _, record in ipairs(records) do
    is_given[record] = true
  end
  for _, record in ipairs(records_in(self.head, HEADER)) do
    table.insert(is_given[record] and found or kept, record)
  end
  self.head = table.concat(kept)
  if #found > 0 then
    redis.call('SET', self.key, self.head)
  end
  return found
end

-- A user with nothing stored gets an empty history with this token.
local function history_of(user, token)
  local stored = redis.call('GET', user.head)
  local head = stored or (token or NO_IDENTITY) .. 'S'
  local history = {key = user.head, pages = user.pages, head = head, is_stored = stored and true}
  work = work + 10 + #head / 500
  return setmetatable(history, head:sub(HEADER, HEADER) == 'L' and Long or Short)
end

