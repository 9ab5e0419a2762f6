import type { Database } from "../../index.js";
import { linkAbort } from "../../shared/async/promises.js";
import { pause } from "../../shared/async/retry.js";
import { intervalMsOf } from "../../shared/clock.js";
import { INTERVALS_PER_SLOT } from "../../shared/constants.js";
import { requireInteger, requireKnownNames, VerityError } from "../../shared/errors.js";
import { proposerOf } from "../../shared/transition/apply-block.js";
import { type Duty, DutyRunner } from "./duty-runner.js";
import { aggregate, attest, type Publisher, propose, type Signer } from "./duty-tasks.js";

/** Whose duties a node does, and with what. */
export interface ValidatorOptions {
  /** Their indices in the registry. It is read for each duty, so it may change meanwhile. */
  readonly validators: readonly number[] | ReadonlySet<number>;
  /** Their keys, and the prover. */
  readonly signer: Signer;
  /** Whether to aggregate. A network needs at least one node that does. Default false. */
  readonly isAggregator?: boolean;
  /** Ends the run. */
  readonly signal?: AbortSignal;
}

const OPTIONS: (keyof ValidatorOptions)[] = ["validators", "signer", "isAggregator", "signal"];
const PUBLISH_CALLS = ["publishBlock", "publishAggregate", "publishAttestation"] as const;

function checkOptions(db: Database, network: Publisher, options: ValidatorOptions): void {
  const { validators, signer, isAggregator, signal } = options;
  requireKnownNames("option of runValidators", options, OPTIONS);
  if (!Array.isArray(validators) && !(validators instanceof Set))
    throw new VerityError("INVALID_ARGUMENT", "validators must be an array or a Set of indices");
  for (const validator of validators)
    requireInteger("a validator", validator, 0, db.validatorCount - 1);
  const needed = [
    "sign",
    "proveBlock",
    ...(isAggregator ? (["proveAggregate"] as const) : []),
  ] as const;
  const missing = needed.find((name) => typeof signer?.[name] !== "function");
  if (missing) throw new VerityError("INVALID_ARGUMENT", `the signer has no function ${missing}`);
  const lacking = PUBLISH_CALLS.find((name) => typeof network?.[name] !== "function");
  if (lacking) throw new VerityError("INVALID_ARGUMENT", `the network has no function ${lacking}`);
  if (signal !== undefined && !(signal instanceof AbortSignal))
    throw new VerityError("INVALID_ARGUMENT", "signal must be an AbortSignal");
}

/** A slot may be reserved one ahead, so only a watermark beyond that shows a fault. */
function checkClock(db: Database): void {
  const now = db.currentSlot();
  const mark = db.signing.aheadOfClock().find(({ slot }) => slot > now + 1);
  if (!mark) return;
  const message = `the ${mark.role} key of validator ${mark.validator} has signed slot ${mark.slot}, but the clock is at slot ${now}; correct the clock`;
  throw new VerityError("CLOCK_SET_BACK", message, { slot: mark.slot });
}

/** By interval. The last two intervals are the engine's own work, which the tick does. */
function dutiesOf({ validators, isAggregator }: ValidatorOptions): Duty[] {
  const proposal: Duty = {
    name: "proposal",
    intervals: 1,
    start(context) {
      const proposer = proposerOf(context.slot, context.db.validatorCount);
      return new Set(validators).has(proposer) ? [propose(context, proposer)] : [];
    },
  };
  const attestation: Duty = {
    name: "attestation",
    intervals: 1,
    start: (context) => attest(context, [...new Set(validators)]),
  };
  const aggregation: Duty = {
    name: "aggregation",
    intervals: 2,
    start: (context) => context.db.drainSignatures().map((group) => aggregate(context, group)),
  };
  return isAggregator ? [proposal, attestation, aggregation] : [proposal, attestation];
}

/**
 * Runs the ticker, and proposes, attests and aggregates on time. It resolves once `signal` aborts,
 * and rejects on what must stop a node, such as `KEY_IN_USE` or a stopped writer. After either,
 * nothing more is signed or published, so the network and then the database can be closed.
 */
export async function runValidators(
  db: Database,
  network: Publisher,
  options: ValidatorOptions,
): Promise<void> {
  const { validators, signer, isAggregator = false, signal } = options;
  checkOptions(db, network, options);
  db.checkHealth();
  checkClock(db);

  const stop = new AbortController();
  const failures: unknown[] = [];
  const fail = (error: unknown): void => {
    failures.push(error);
    stop.abort();
  };
  const runner = new DutyRunner({ db, network, signer }, stop.signal, fail);
  const duties = dutiesOf(options);
  const cleanUps = [
    linkAbort(stop, signal),
    db.on("stopped", fail),
    db.on("tick", ({ slot, interval }) => {
      const duty = duties[interval % INTERVALS_PER_SLOT];
      if (duty && slot > 0 && !stop.signal.aborted && db.shouldRunDuties())
        runner.start(duty, slot);
    }),
  ];
  try {
    cleanUps.push(db.startTicker());
    // Closing sends no event, so the database and the network are asked.
    for (; !stop.signal.aborted; await pause(intervalMsOf(db), stop.signal)) {
      db.checkHealth();
      network.checkHealth?.();
      network.setValidatorRole?.({ count: new Set(validators).size, isAggregator });
    }
  } catch (error) {
    fail(error);
  }
  for (const cleanUp of cleanUps) cleanUp();
  await runner.idle();
  network.setValidatorRole?.({ count: 0, isAggregator: false });
  if (failures.length > 0) throw failures[0];
}
