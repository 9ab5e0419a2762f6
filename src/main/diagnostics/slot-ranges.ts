import type { SlotRange } from "../../shared/bytes.js";

/** Ascending. */
export function joinOverlapping(ranges: readonly SlotRange[]): SlotRange[] {
  const joined: SlotRange[] = [];
  for (const range of ranges.toSorted((a, b) => a.fromSlot - b.fromSlot)) {
    const last = joined.at(-1);
    if (!last || range.fromSlot > last.toSlot) joined.push(range);
    else joined[joined.length - 1] = { ...last, toSlot: Math.max(last.toSlot, range.toSlot) };
  }
  return joined;
}
