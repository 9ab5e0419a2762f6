import { INTERVALS_PER_SLOT } from "./constants.js";

/** The time in Unix milliseconds, as `Date.now` gives it. */
export type Clock = () => number;

/** When a chain's slots begin. */
export interface SlotTiming {
  /** The start of slot 0, in Unix seconds. */
  readonly genesisTime: number;
  /** The length of a slot. */
  readonly slotMs: number;
}

export const intervalMsOf = ({ slotMs }: Pick<SlotTiming, "slotMs">): number =>
  slotMs / INTERVALS_PER_SLOT;

export function intervalAt(timing: SlotTiming, nowMs: number): number {
  return Math.max(0, Math.floor((nowMs - timing.genesisTime * 1000) / intervalMsOf(timing)));
}

export function slotOf(interval: number): number {
  return Math.floor(interval / INTERVALS_PER_SLOT);
}

export function firstIntervalOf(slot: number): number {
  return slot * INTERVALS_PER_SLOT;
}

/** A chain's time by the clock, whether or not ticks have been run. */
export interface ChainClock extends SlotTiming {
  /** Since genesis; negative before it. */
  elapsedMs(): number;
  interval(): number;
  slot(): number;
}

export function chainClock({ genesisTime, slotMs }: SlotTiming, clock: Clock): ChainClock {
  const interval = (): number => intervalAt({ genesisTime, slotMs }, clock());
  return {
    genesisTime,
    slotMs,
    elapsedMs: () => clock() - genesisTime * 1000,
    interval,
    slot: () => slotOf(interval()),
  };
}
