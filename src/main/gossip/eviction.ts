import type { PoolLimit } from "../fork-choice/vote-pools.js";

/** What decides whether a waiting message keeps its place in a full pool. */
export interface Tenant {
  readonly source: string | undefined;
  /** The proposer, or a voter. */
  readonly signer: number;
  readonly sizeBytes: number;
}

/** How much of the pool each key holds, by whichever of its two limits that is more. */
function sharesBy<Key>(
  tenants: readonly Tenant[],
  { entries, bytes }: PoolLimit,
  keyOf: (tenant: Tenant) => Key,
): (tenant: Tenant) => number {
  const shares = new Map<Key, number>();
  for (const tenant of tenants) {
    const share = Math.max(1 / entries, tenant.sizeBytes / bytes);
    shares.set(keyOf(tenant), (shares.get(keyOf(tenant)) ?? 0) + share);
  }
  return (tenant) => shares.get(keyOf(tenant)) ?? 0;
}

/**
 * Whoever floods the pool pays for it. The doubtful go first, then those of the source and of the
 * signer that hold the most, and of these the newest. `tenants` come oldest first.
 */
export function chooseEvicted<T extends Tenant>(
  tenants: readonly T[],
  limit: PoolLimit,
  mayGo: (tenant: T) => boolean,
  isDoubtful: (tenant: T) => boolean,
): T | undefined {
  const measures: ((tenant: T) => number)[] = [
    (tenant) => Number(isDoubtful(tenant)),
    sharesBy(tenants, limit, ({ source }) => source),
    sharesBy(tenants, limit, ({ signer }) => signer),
  ];
  let candidates = tenants.filter(mayGo);
  for (const measure of measures) {
    const worst = candidates.reduce((most, tenant) => Math.max(most, measure(tenant)), 0);
    candidates = candidates.filter((tenant) => measure(tenant) === worst);
  }
  return candidates.at(-1);
}
