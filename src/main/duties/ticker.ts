import { type ChainClock, intervalMsOf } from "../../shared/clock.js";
import { messageOf } from "../../shared/errors.js";
import type { Components } from "../chain/database-components.js";

export type TickerDeps = Pick<Components, "calls" | "clock" | "writer" | "logger">;

/** Each wait is measured from the clock anew, so it neither drifts nor sleeps through a jump. */
function untilNextIntervalMs(clock: ChainClock): number {
  const [elapsedMs, intervalMs] = [clock.elapsedMs(), intervalMsOf(clock)];
  return Math.ceil((Math.floor(elapsedMs / intervalMs) + 1) * intervalMs - elapsedMs);
}

/** Calls `tick` now and as each interval begins, until it is stopped or can write no more. */
export function startTicker(
  { calls, clock, writer, logger }: TickerDeps,
  tick: () => Promise<void>,
): () => void {
  let timer: NodeJS.Timeout | undefined;
  let ticked: number | undefined;

  function stop(): void {
    clearTimeout(timer);
    calls.closing.removeEventListener("abort", stop);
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

  calls.closing.throwIfAborted();
  calls.closing.addEventListener("abort", stop);
  onTime();
  return stop;
}
