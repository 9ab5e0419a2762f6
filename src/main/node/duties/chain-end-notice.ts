import type { ChainClock } from "../../../shared/clock.js";
import { HISTORICAL_ROOTS_LIMIT as LAST_SLOT } from "../../../shared/constants.js";
import type { Logger } from "../../../shared/telemetry.js";
import type { EventBus } from "../events.js";

const HOUR_MS = 3_600_000;
const NOTICE_MS = 24 * HOUR_MS;

/** What an operator must know from a day before the last slot that this fork allows. */
export function chainEndNotice(clock: ChainClock, headSlot: number): string | undefined {
  // With very short slots a whole chain lasts less than a day, so the notice starts halfway.
  const noticeSlots = Math.min(NOTICE_MS / clock.slotMs, LAST_SLOT / 2);
  const slotsLeft = LAST_SLOT - clock.slot();
  // A chain that stopped well short of its end, and long ago, is a test chain or an archive.
  const isHistory = slotsLeft < -LAST_SLOT && headSlot < LAST_SLOT - noticeSlots;
  if (slotsLeft > noticeSlots || isHistory) return undefined;
  if (slotsLeft < 0)
    return `the chain has ended: no block is valid after slot ${LAST_SLOT}, so the network needs a new genesis`;
  const hours = Math.floor((slotsLeft * clock.slotMs) / HOUR_MS) + 1;
  return `the chain ends at slot ${LAST_SLOT}, in under ${hours} h; after that the network needs a new genesis`;
}

/** Logs the notice whenever it changes, which is once an hour and at the end. */
export function logChainEnd(
  noticeNow: () => string | undefined,
  events: EventBus,
  logger: Logger,
): void {
  let logged: string | undefined;
  events.on("tick", () => {
    const notice = noticeNow();
    if (notice && notice !== logged) logger.warn(notice);
    logged = notice;
  });
}
