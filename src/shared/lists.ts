/** `items` in runs of `size`; the last may be shorter. */
export function* pagesOf<T>(items: readonly T[], size: number): Generator<T[]> {
  for (let first = 0; first < items.length; first += size) yield items.slice(first, first + size);
}

/** Ascending numbers with their runs joined, such as `["0-5", "7"]`. */
export function runsOf(numbers: readonly number[]): string[] {
  const firsts = numbers.filter((value, at) => numbers[at - 1] !== value - 1);
  const lasts = numbers.filter((value, at) => numbers[at + 1] !== value + 1);
  return firsts.map((first, at) => (first === lasts[at] ? `${first}` : `${first}-${lasts[at]}`));
}

/** A pool that is full by either measure drops some of its entries. */
export interface PoolLimit {
  /** The most entries. */
  readonly entries: number;
  /** The most bytes of all entries together. */
  readonly bytes: number;
}

/**
 * Those `candidates` whose owner takes the largest share of a pool. Evicting one of them keeps any
 * owner from pushing out the rest. An entry counts by its share of the entries or of the bytes,
 * whichever is larger.
 */
export function ofLargestOwner<T extends { readonly sizeBytes: number }>(
  candidates: readonly T[],
  pool: { readonly entries: readonly T[]; readonly limit: PoolLimit },
  ownerOf: (entry: T) => unknown,
): T[] {
  const shares = new Map<unknown, number>();
  const shareOf = (entry: T): number => shares.get(ownerOf(entry)) ?? 0;
  for (const entry of pool.entries) {
    const share = Math.max(1 / pool.limit.entries, entry.sizeBytes / pool.limit.bytes);
    shares.set(ownerOf(entry), shareOf(entry) + share);
  }
  const largest = candidates.reduce((most, entry) => Math.max(most, shareOf(entry)), 0);
  return candidates.filter((entry) => shareOf(entry) === largest);
}
