import type { PoolLimit } from "../fork-choice/vote-pools.js";

/** The fields by which a message is chosen for eviction. */
export interface PoolEntry {
  readonly source: string | undefined;
  /** The proposer, or a voter. */
  readonly signer: number;
  readonly sizeBytes: number;
}

/** Each key's share of the pool, counting each entry by the larger of its count and byte shares. */
function sharesBy<Key>(
  pooled: readonly PoolEntry[],
  { entries, bytes }: PoolLimit,
  keyOf: (entry: PoolEntry) => Key,
): (entry: PoolEntry) => number {
  const shares = new Map<Key, number>();
  for (const entry of pooled) {
    const share = Math.max(1 / entries, entry.sizeBytes / bytes);
    shares.set(keyOf(entry), (shares.get(keyOf(entry)) ?? 0) + share);
  }
  return (entry) => shares.get(keyOf(entry)) ?? 0;
}

/** Evicts unverified or stale messages first, then by source's and signer's share, then the last listed. */
export function chooseEvicted<T extends PoolEntry>(
  pooled: readonly T[],
  limit: PoolLimit,
  isEvictable: (entry: T) => boolean,
  isUnverified: (entry: T) => boolean,
): T | undefined {
  const measures: ((entry: T) => number)[] = [
    (entry) => Number(isUnverified(entry)),
    sharesBy(pooled, limit, ({ source }) => source),
    sharesBy(pooled, limit, ({ signer }) => signer),
  ];
  let candidates = pooled.filter(isEvictable);
  for (const measure of measures) {
    const worst = candidates.reduce((most, entry) => Math.max(most, measure(entry)), 0);
    candidates = candidates.filter((entry) => measure(entry) === worst);
  }
  return candidates.at(-1);
}
