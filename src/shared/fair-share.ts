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
