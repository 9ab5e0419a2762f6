// Work on lists as long as the chain, in steps between which timers and sockets get a turn.
import { setImmediate } from "node:timers/promises";

/** Work whose cost the input decides stops for a turn once it has taken this long. */
export const MAX_TURN_MS = 10;

/** A few milliseconds of simple work, such as a look-up by root for each item. */
const ITEMS_PER_TURN = 4096;

export async function* pagesInTurns<T>(
  items: readonly T[],
  size = ITEMS_PER_TURN,
): AsyncGenerator<T[]> {
  for (let first = 0; first < items.length; first += size) {
    if (first > 0) await setImmediate();
    yield items.slice(first, first + size);
  }
}

export async function findInTurns<T>(
  items: readonly T[],
  matches: (item: T) => boolean,
): Promise<T | undefined> {
  for await (const page of pagesInTurns(items)) {
    const found = page.find(matches);
    if (found !== undefined) return found;
  }
  return undefined;
}
