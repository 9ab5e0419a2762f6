import { z } from "zod";
import { DEFAULT_PARAMETERS, INTERVAL_MS } from "../../../../shared/chain-parameters.js";
import { firstIntervalOf, intervalAt, slotOf } from "../../../../shared/clock.js";
import { INTERVALS_PER_SLOT } from "../../../../shared/constants.js";
import { expectEqual, type Verdict } from "../assertions.js";

const clockVector = z.object({
  operation: z.looseObject({ kind: z.string() }),
  config: z.object({ intervalsPerSlot: z.int(), millisecondsPerInterval: z.int() }),
  output: z.unknown(),
});
const atSlot = z.object({ slot: z.int() });
const atSeconds = z.object({ genesisTime: z.int(), unixSeconds: z.number() });
const atMilliseconds = z.object({ genesisTime: z.int(), currentTimeMilliseconds: z.number() });

const { slotMs } = DEFAULT_PARAMETERS;

function intervalNow(operation: unknown): number {
  const { genesisTime, currentTimeMilliseconds } = atMilliseconds.parse(operation);
  return intervalAt({ genesisTime, slotMs }, currentTimeMilliseconds);
}

function outputOf(operation: { kind: string }): object | undefined {
  switch (operation.kind) {
    case "from_slot":
      return { interval: firstIntervalOf(atSlot.parse(operation).slot) };
    case "from_unix_time": {
      const { genesisTime, unixSeconds } = atSeconds.parse(operation);
      return { interval: intervalAt({ genesisTime, slotMs }, unixSeconds * 1000) };
    }
    case "current_slot":
      return { slot: slotOf(intervalNow(operation)) };
    case "current_interval":
      return { interval: intervalNow(operation) % INTERVALS_PER_SLOT };
    case "total_intervals":
      return { totalIntervals: intervalNow(operation) };
    default:
      return undefined;
  }
}

export function checkSlotClock(vector: unknown): Verdict {
  const { operation, config, output } = clockVector.parse(vector);
  const ours = outputOf(operation);
  if (!ours) return { skipped: "the engine has no counterpart for the operation" };
  const timing = { intervalsPerSlot: INTERVALS_PER_SLOT, millisecondsPerInterval: INTERVAL_MS };
  expectEqual("the timing", timing, config);
  expectEqual("the output", ours, output);
  return "passed";
}
