// Counts each validator's proposals and votes on the canonical chain.
//   proposals/INDEX   its blocks
//   votes/INDEX       the slots for which some block has a vote of its
//   counted/SLOT      a bit for each validator whose vote of that slot is counted
import {
  type EventHandler,
  getUint64,
  type LocalStore,
  type ModuleVote,
  setUint64,
  sortableNumber,
} from "verity-db/module-store";

function count(store: LocalStore, key: string): void {
  setUint64(store, key, (getUint64(store, key) ?? 0n) + 1n);
}

/** Many blocks may include one vote, as they do while finality stalls, and it counts only once. */
function countNewVoters(store: LocalStore, { slot, voters }: ModuleVote): void {
  const key = `counted/${sortableNumber(slot, 6)}`;
  const earlier = store.get(key) ?? new Uint8Array();
  const counted = new Uint8Array(Math.max(earlier.length, (Math.max(...voters) >> 3) + 1));
  counted.set(earlier);
  for (const voter of voters) {
    const byte = counted[voter >> 3] ?? 0;
    const bit = 1 << (voter & 7);
    if ((byte & bit) === 0) count(store, `votes/${voter}`);
    counted[voter >> 3] = byte | bit;
  }
  store.set(key, counted);
}

export const onEvent: EventHandler = (event, store) => {
  if (event.type === "finalized") {
    setUint64(store, "finalized-slot", event.checkpoint.slot);
    return;
  }
  const { slot, proposerIndex, votes } = event.block;
  count(store, "blocks");
  count(store, `proposals/${proposerIndex}`);
  // A valid block may hold a vote for a slot that has not begun, which is no participation.
  for (const vote of votes) if (vote.slot <= slot) countNewVoters(store, vote);
};
