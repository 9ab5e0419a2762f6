import { INTERVAL_MS, INTERVALS_PER_SLOT } from "./constants.js";

/** The time in Unix milliseconds, as `Date.now` gives it. */
export type Clock = () => number;

export function intervalAt(genesisTime: number, nowMs: number): number {
  return Math.max(0, Math.floor((nowMs - genesisTime * 1000) / INTERVAL_MS));
}

export function slotOf(interval: number): number {
  return Math.floor(interval / INTERVALS_PER_SLOT);
}

export function firstIntervalOf(slot: number): number {
  return slot * INTERVALS_PER_SLOT;
}

/** A chain's time by the clock, whether or not ticks have been run. */
export interface ChainClock {
  /** Since genesis; negative before it. */
  elapsedMs(): number;
  interval(): number;
  slot(): number;
}

export function chainClock(genesisTime: number, clock: Clock): ChainClock {
  const interval = (): number => intervalAt(genesisTime, clock());
  return {
    elapsedMs: () => clock() - genesisTime * 1000,
    interval,
    slot: () => slotOf(interval()),
  };
}
