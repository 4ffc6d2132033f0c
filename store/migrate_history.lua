-- Migrates a history of format 1 (a token, then sorted records of 30 bytes), a part at a time.

local OLD_RECORD, MOVED_AT_ONCE = 30, 500

-- Returns whether all of it has been moved. The new history's length is the resume point.
function steps.migrate(user)
  local old = user.keys[5]
  local token = redis.call('GETRANGE', old, 0, TOKEN - 1)
  if token == '' then
    return true
  end
  local history, moved, records = history_of(user, token), 0, {}
  for _, count in pairs(history:counts()) do
    moved = moved + count
  end
  local start = TOKEN + moved * OLD_RECORD
  local part = redis.call('GETRANGE', old, start, start + MOVED_AT_ONCE * OLD_RECORD - 1)
  for at = 1, #part, OLD_RECORD do
    local item, event_type, time, place = struct.unpack('<I4I2i8i8', part, at + 8)
    local arrival, position = moved + #records + 1, place * PARTITIONS + partition
    local fields = struct.pack('<I4I4i8i8i8', item, event_type, time, arrival, position)
    records[#records + 1], clock = part:sub(at, at + 7) .. fields, math.max(clock, arrival)
  end
  work = work + 2 * #records
  if #records > 0 then
    history:add(records)
    if not history.is_stored then
      enlist(user)
    end
  end
  return #records < MOVED_AT_ONCE and redis.call('DEL', old) == 1
end

