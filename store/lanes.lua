-- A lane is a sorted set of fixed-size rows. It is cut into pages, each of which is a member of one
-- Redis sorted set: the lane's name, then its rows. So Redis finds a row's page, a change rewrites
-- only that page, and a row takes little more room than its bytes. Rows are big-endian.

local NAME = 5

local work = 0  -- About the microseconds that this script has spent.

-- Lua's own comparison of strings follows the locale.
local function compare(text, at, row, length)
  for offset = 0, length - 4, 4 do
    local lead = struct.unpack('>I4', text, at + offset) - struct.unpack('>I4', row, 1 + offset)
    if lead ~= 0 then
      return lead
    end
  end
  return 0
end

local Lane = {}
Lane.__index = Lane

-- A shape has a letter for the name, the bytes of a row and of its sort key, and the rows per page.
local function lane(key, shape, event_type)
  local name = shape.letter .. struct.pack('>I4', event_type)
  return setmetatable({key = key, name = name, width = shape.width, shape = shape}, Lane)
end

-- The rows of the last page that starts at or before this prefix, or nil.
function Lane:page_at(prefix)
  local bound = '[' .. self.name .. prefix .. ('\255'):rep(self.width - #prefix + 1)
  local page = redis.call('ZRANGE', self.key, bound, '[' .. self.name, 'BYLEX', 'REV', 'LIMIT', 0, 1)[1]
  work = work + 6
  return page and page:sub(NAME + 1)
end

-- The offset just after the page's last row that sorts at or before this prefix.
function Lane:bytes_up_to(page, prefix, length)
  local low, high, width = 0, #page / self.width, self.width
  while low < high do
    local middle = math.floor((low + high) / 2)
    if compare(page, middle * width + 1, prefix, length) <= 0 then
      low = middle + 1
    else
      high = middle
    end
  end
  return low * width
end

-- The last row that starts with this prefix, or nil.
function Lane:find(prefix)
  local page = self:page_at(prefix)
  local stop = page and self:bytes_up_to(page, prefix, #prefix)
  local row = page and page:sub(stop - self.width + 1, stop)
  return row and row:sub(1, #prefix) == prefix and row or nil
end

function Lane:replace(page, rows)
  if #page > 0 then
    local start = '[' .. self.name .. page:sub(1, self.width)
    redis.call('ZREMRANGEBYLEX', self.key, start, start .. '\255')
  end
  local count = #rows / self.width
  local step = self.width * math.ceil(count / math.max(math.ceil(count / self.shape.most), 1))
  for at = 1, #rows, math.max(step, 1) do
    redis.call('ZADD', self.key, 0, self.name .. rows:sub(at, at + step - 1))
  end
  work = work + 10
end

-- Upserts these rows by their sort key, or with `dropping` deletes them.
function Lane:change(rows, dropping)
  local width, sorted_by, last = self.width, self.shape.sorted_by, #rows
  table.sort(rows, function(left, right) return compare(left, 1, right, sorted_by) < 0 end)
  work = work + 5 * #rows
  while last > 0 do
    local page, first = self:page_at(rows[last]:sub(1, sorted_by)), last
    if page then
      while first > 1 and compare(page, 1, rows[first - 1], sorted_by) <= 0 do
        first = first - 1
      end
    else  -- The remaining rows sort before the first page, and join it.
      local start = '[' .. self.name
      page = redis.call('ZRANGE', self.key, start, start .. '\255', 'BYLEX', 'LIMIT', 0, 1)[1]
      page, first = page and page:sub(NAME + 1) or '', 1
    end
    local parts, copied = {}, 0
    for place = first, last do
      local stop = self:bytes_up_to(page, rows[place], sorted_by)
      local is_there = stop > 0 and compare(page, stop - width + 1, rows[place], sorted_by) == 0
      parts[#parts + 1] = page:sub(copied + 1, is_there and stop - width or stop)
      parts[#parts + 1] = dropping and '' or rows[place]
      copied = stop
    end
    self:replace(page, table.concat(parts) .. page:sub(copied + 1))
    last = first - 1
  end
end

