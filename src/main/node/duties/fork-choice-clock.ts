import { type ChainClock, intervalMsOf, slotOf } from "../../../shared/clock.js";
import { INTERVALS_PER_SLOT } from "../../../shared/constants.js";
import { messageOf, requireInteger } from "../../../shared/errors.js";
import type { Histogram, Logger } from "../../../shared/telemetry.js";
import type { ChainWriter } from "../../engine/chain/writes/chain-writer.js";
import type { ForkChoice } from "../../engine/fork-choice/fork-choice.js";
import type { EventBus } from "../events.js";

export interface TimeDeps {
  readonly clock: ChainClock;
  readonly forkChoice: ForkChoice;
  readonly writer: ChainWriter;
  readonly events: EventBus;
  readonly logger: Logger;
}

/** Fork choice's time, which follows the clock and is never more than a slot ahead of it. */
export class ForkChoiceClock {
  readonly #deps: TimeDeps;
  readonly #tickSeconds: Histogram;
  #announced: { readonly interval: number; readonly atMs: number } | undefined;
  #hasWarned = false;

  constructor(deps: TimeDeps, tickSeconds: Histogram) {
    this.#deps = deps;
    this.#tickSeconds = tickSeconds;
  }

  /** Advances, and sends the `tick` event once for each interval that it is asked to reach. */
  async tick(interval: number, hasProposal: boolean): Promise<void> {
    const { clock, forkChoice, events } = this.#deps;
    const latest = clock.interval() + INTERVALS_PER_SLOT;
    requireInteger("the interval, which may be a slot ahead of the clock,", interval, 0, latest);
    const committed = this.advance(interval, hasProposal);
    const last = this.#announced;
    // No event is sent for an interval that is more than a slot behind fork choice.
    const isNewInterval =
      interval > (last?.interval ?? -1) && interval >= forkChoice.interval - INTERVALS_PER_SLOT;
    if (isNewInterval) {
      this.#announced = { interval, atMs: performance.now() };
      if (last) this.#tickSeconds.observe((this.#announced.atMs - last.atMs) / 1000);
    }
    await committed;
    if (isNewInterval) events.emit({ name: "tick", detail: { slot: slotOf(interval), interval } });
  }

  /** Takes effect at once, and resolves when that is committed. */
  advance(interval: number, hasProposal: boolean): Promise<void> {
    this.#followClockBack();
    return this.#deps.writer.tick(interval, hasProposal);
  }

  /** Rewinds fork choice after the clock was set back, or it would accept no votes. */
  #followClockBack(): void {
    const { clock, forkChoice, logger } = this.#deps;
    const now = clock.interval();
    const isAhead = forkChoice.interval > now + INTERVALS_PER_SLOT;
    if (isAhead && !this.#hasWarned) {
      logger.warn(
        `the clock is at slot ${slotOf(now)}, but fork choice had reached slot ${slotOf(forkChoice.interval)}: ` +
          "check the clock. Fork choice follows it back, as far as the anchor",
      );
    }
    if (isAhead) {
      forkChoice.rewind(now - 1);
      this.#announced = undefined;
    }
    // Time cannot go back past the anchor, and that is said only once.
    this.#hasWarned = forkChoice.interval > now + INTERVALS_PER_SLOT;
  }
}

interface TickerDeps {
  readonly closing: AbortSignal;
  readonly clock: ChainClock;
  readonly writer: ChainWriter;
  readonly logger: Logger;
}

/** Each wait is measured from the clock anew, so it neither drifts nor sleeps through a jump. */
function untilNextIntervalMs(clock: ChainClock): number {
  const elapsedMs = clock.elapsedMs();
  const intervalMs = intervalMsOf(clock);
  return Math.ceil((Math.floor(elapsedMs / intervalMs) + 1) * intervalMs - elapsedMs);
}

/** Calls `tick` now and as each interval begins, until it is stopped or can write no more. */
export function startTicker(
  { closing, clock, writer, logger }: TickerDeps,
  tick: () => Promise<void>,
): () => void {
  let timer: NodeJS.Timeout | undefined;
  let ticked: number | undefined;

  function stop(): void {
    clearTimeout(timer);
    closing.removeEventListener("abort", stop);
  }

  function onTime(): void {
    timer = setTimeout(onTime, untilNextIntervalMs(clock));
    // A timer may fire a moment before the clock agrees.
    const interval = clock.interval();
    if (interval === ticked) return;
    ticked = interval;
    tick().catch((error: unknown) => {
      if (writer.hasStopped) stop();
      else logger.warn(`a tick failed: ${messageOf(error)}`);
    });
  }

  closing.throwIfAborted();
  closing.addEventListener("abort", stop);
  onTime();
  return stop;
}
