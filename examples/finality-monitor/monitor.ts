// Records each block's distance from finality, and reports when finality stalls and recovers.
//   distance/SLOT   how many slots that block is above the checkpoint that its state has finalized
//   stalls/SLOT     the stall that began at that block
//   open-stall      the first slot of the stall that has not ended, if there is one
import {
  type EventHandler,
  getJson,
  getUint64,
  type InitHandler,
  type LocalStore,
  setJson,
  setUint64,
  sortableNumber,
} from "verity-db/module-store";

interface Stall {
  readonly since: string;
  readonly worstDistance: number;
  readonly endedAtSlot?: number;
}

let stallSlots: number;

const keyOf = (kind: string, slot: number | bigint): string => `${kind}/${sortableNumber(slot, 8)}`;

export const init: InitHandler = ({ stall_slots: slots }) => {
  if (typeof slots !== "number" || slots < 1) throw new Error("stall_slots must be 1 or more");
  stallSlots = slots;
};

function trackStall(store: LocalStore, slot: number, distance: number, time: Date): void {
  const openSlot = getUint64(store, "open-stall");
  const key = keyOf("stalls", openSlot ?? slot);
  const stall = getJson<Stall>(store, key);
  if (distance > stallSlots) {
    if (!stall) console.warn(`finality has stalled: slot ${slot} is ${distance} slots ahead of it`);
    const worstDistance = Math.max(distance, stall?.worstDistance ?? 0);
    setJson(store, key, { since: stall?.since ?? time.toISOString(), worstDistance });
    setUint64(store, "open-stall", openSlot ?? slot);
  } else if (stall) {
    console.log(`finality has recovered at slot ${slot}`);
    setJson(store, key, { ...stall, endedAtSlot: slot });
    store.delete("open-stall");
  }
}

export const onEvent: EventHandler = (event, store, chain) => {
  // A block below the anchor has no state, and so no checkpoints.
  if (event.type !== "block-applied" || !event.block.finalized) return;
  const { slot } = event.block;
  const distance = slot - event.block.finalized.slot;
  setUint64(store, keyOf("distance", slot), distance);
  trackStall(store, slot, distance, new Date(1000 * chain.genesisTime + chain.slotMs * slot));
};
