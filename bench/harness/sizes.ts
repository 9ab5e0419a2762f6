/** How much each measure does. Counts are of blocks unless they say otherwise. */
const FULL = {
  rounds: 5,
  importBlocks: 6000,
  verifiedBlocks: 300,
  onePeerBlocks: 2000,
  syncBlocks: 10_000,
  queuedVotes: 1000,
  votingValidators: 4096,
  /** A snapshot boundary near the end of the fork. */
  lateSlot: 244 * 1024,
  lastSlot: 262_144,
  stallSlots: 20_000,
  stallWindowBlocks: 500,
  /** The counts below are whole numbers of such files. */
  fileBlocks: 1200,
  dayBlocks: 21_600,
  diskBlocks: 30_000,
  dumpKeys: [100_000, 1_000_000],
};

export type Sizes = typeof FULL;

/** Enough to run every line of the harness, and too little to mean anything. */
const TINY: Sizes = {
  rounds: 1,
  importBlocks: 50,
  verifiedBlocks: 4,
  onePeerBlocks: 10,
  syncBlocks: 20,
  queuedVotes: 8,
  votingValidators: 8,
  lateSlot: 2048,
  lastSlot: 100,
  stallSlots: 50,
  stallWindowBlocks: 10,
  fileBlocks: 10,
  dayBlocks: 20,
  diskBlocks: 30,
  dumpKeys: [200, 2000],
};

export const SIZES = { full: FULL, tiny: TINY };
