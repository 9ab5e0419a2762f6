import type { ChainClock } from "../../../shared/clock.js";
import { MAX_LAG_SLOTS } from "../../../shared/constants.js";
import type { Logger } from "../../../shared/telemetry.js";
import type { ForkChoice } from "../../engine/fork-choice/fork-choice.js";
import type { EventBus } from "../events.js";
import type { SyncActivity } from "../sync/sync-activity.js";
import { findPeerAhead } from "./trusted-peers.js";

/** Duties that have stopped resume only at this, so that a node on the edge does not flap. */
const RESUME_AT_LAG = 2;
/** If even the newest block lags by more, the whole network has stalled, and needs its validators. */
const STALLED_ABOVE_LAG = 8;

export interface ShouldRunDeps {
  readonly clock: ChainClock;
  readonly forkChoice: ForkChoice;
  readonly syncActivity: SyncActivity;
  readonly events: EventBus;
  readonly logger: Logger;
}

/** Whether the node should propose and attest. */
export class ShouldRunDuties {
  readonly #deps: ShouldRunDeps;
  #runs = true;
  #lastAnswer = true;

  constructor(deps: ShouldRunDeps) {
    this.#deps = deps;
    // The rule has hysteresis, so it is updated at each tick and not only when it is asked.
    deps.events.on("tick", () => this.#update());
  }

  answer(): boolean {
    const lag = this.#update();
    const ahead = findPeerAhead(this.#deps.forkChoice, this.#deps.clock);
    const answer = this.#runs && !ahead;
    if (answer !== this.#lastAnswer) {
      const change = answer ? "resume" : "pause";
      const cause = ahead ? `, since ${ahead.peer} has finalized slot ${ahead.finalized.slot}` : "";
      this.#deps.logger.info(
        `duties ${change}, with the head ${lag} slots behind the clock${cause}`,
      );
    }
    this.#lastAnswer = answer;
    return answer;
  }

  /** Returns the head's lag. */
  #update(): number {
    const { clock, forkChoice, syncActivity } = this.#deps;
    const slot = clock.slot();
    const lag = Math.max(0, slot - forkChoice.head.slot);
    const hasNetworkStalled =
      slot - forkChoice.tree.highestSlot > STALLED_ABOVE_LAG && !syncActivity.isCatchingUp;
    this.#runs = hasNetworkStalled || lag <= (this.#runs ? MAX_LAG_SLOTS : RESUME_AT_LAG);
    return lag;
  }
}
