/** How much each measure does. Counts are of blocks unless they say otherwise. */
const FULL = {
  rounds: 5,
  importBlocks: 6000,
  baselineBlocks: 2000,
  tinyBlocks: { 64: 20_000, 4096: 3000 },
  verifiedBlocks: 300,
  liveBlocks: 500,
  onePeerBlocks: 2000,
  syncBlocks: 10_000,
  queuedVotes: 1000,
  votingValidators: 4096,
  /** The snapshot boundaries that stand for a day's chain and for one near the end of the fork. */
  lateSlots: [21 * 1024, 244 * 1024],
  stallSlots: 10_000,
  stallWindowBlocks: 500,
  /** The counts below are whole numbers of such files. */
  fileBlocks: 1000,
  commandBlocks: 20_000,
  memoryBlocks: [2000, 20_000],
  diskBlocks: 30_000,
  dumpKeys: [100_000, 1_000_000],
};

export type Sizes = typeof FULL;

/** Enough to run every line of the harness, and too little to mean anything. */
const TINY: Sizes = {
  rounds: 1,
  importBlocks: 50,
  baselineBlocks: 10,
  tinyBlocks: { 64: 100, 4096: 10 },
  verifiedBlocks: 4,
  liveBlocks: 5,
  onePeerBlocks: 10,
  syncBlocks: 20,
  queuedVotes: 8,
  votingValidators: 8,
  lateSlots: [1024, 2048],
  stallSlots: 50,
  stallWindowBlocks: 10,
  fileBlocks: 10,
  commandBlocks: 20,
  memoryBlocks: [10, 20],
  diskBlocks: 30,
  dumpKeys: [200, 2000],
};

export const SIZES = { full: FULL, tiny: TINY };
