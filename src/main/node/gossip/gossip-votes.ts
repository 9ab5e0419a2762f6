import { LRUCache } from "lru-cache";
import { ignore } from "../../../shared/async/promises.js";
import { asBuffer, type Root, readRoot, toHex } from "../../../shared/bytes.js";
import type { SignatureScheme } from "../../../shared/chain-parameters.js";
import type { ChainClock } from "../../../shared/clock.js";
import {
  hasCode,
  isDatabaseError,
  isRejection,
  messageOf,
  VerityError,
  withDetails,
} from "../../../shared/errors.js";
import { plainVoteOf, readExactSlot } from "../../../shared/ssz/attestation-data.js";
import { lastSetBit } from "../../../shared/ssz/bitlist.js";
import type { VerifyVoteTask } from "../../../shared/tasks/messages.js";
import type { Logger } from "../../../shared/telemetry.js";
import type { ChainWriter } from "../../engine/chain/writes/chain-writer.js";
import type { ForkChoice } from "../../engine/fork-choice/fork-choice.js";
import { Vote } from "../../engine/fork-choice/latest-votes.js";
import {
  checkGossipVote,
  checkVoteWithoutBlocks,
} from "../../engine/fork-choice/validate-gossip-vote.js";
import type { VotePools } from "../../engine/fork-choice/vote-pools.js";
import type { EventBus } from "../events.js";
import type { GossipMetrics } from "./metrics.js";
import { accepted, type GossipVerdict, notNew, refused } from "./verdict.js";
import { type GossipVerifier, REMEMBERED_MESSAGES } from "./verification.js";
import {
  decodeVote,
  detailsOf,
  type VoteKind,
  type VoteMessage,
  verifyTaskOf,
} from "./vote-message.js";
import type { WaitingPool } from "./waiting-pool.js";

/** An unknown block is refused, and not awaited, if it lies before the anchor. */
const ABANDONED_BRANCH_CODES = [
  "HEAD_NOT_DESCENDANT_OF_FINALIZED",
  "UNKNOWN_HEAD_BLOCK",
  "UNKNOWN_TARGET_BLOCK",
  "UNKNOWN_SOURCE_BLOCK",
] as const;

export interface VoteDeps {
  readonly waiting: Readonly<Record<VoteKind, WaitingPool>>;
  readonly verifier: GossipVerifier;
  readonly forkChoice: ForkChoice;
  readonly pools: VotePools;
  readonly writer: ChainWriter;
  readonly clock: ChainClock;
  readonly scheme: SignatureScheme;
  readonly metrics: GossipMetrics;
  readonly events: EventBus;
  readonly logger: Logger;
}

interface VoteOptions {
  readonly keepSignature: boolean;
  /** Whether a duplicate message is pooled and counted again. */
  readonly repeats: boolean;
}

/** Aggregates and single attestations, and those that wait for a block. */
export class GossipVotes {
  readonly #deps: VoteDeps;
  readonly #taken = new LRUCache<string, true>({ max: REMEMBERED_MESSAGES });

  constructor(deps: VoteDeps) {
    this.#deps = deps;
    deps.events.on("block", ({ root }) => {
      for (const pool of Object.values(deps.waiting))
        if (pool.size > 0) pool.release(root).catch(ignore);
    });
    deps.events.on("dropped", ({ kind, error }) => {
      if (kind !== "block" && isRejection(error)) deps.metrics.invalidVotes.inc();
    });
  }

  /** Throws if the vote is refused. It never waits for a block. */
  async submit(kind: VoteKind, ssz: Uint8Array, keepSignature: boolean): Promise<void> {
    await this.#countInvalid(() =>
      this.#take(decodeVote(this.#deps.scheme, kind, ssz), {
        keepSignature,
        repeats: true,
      }),
    );
  }

  /** Throws if the vote is invalid. One whose block is missing waits for it. */
  receive(
    kind: VoteKind,
    ssz: Uint8Array,
    source: string | undefined,
    keepSignature: boolean,
  ): Promise<GossipVerdict> {
    return this.#countInvalid(async () => {
      const message = decodeVote(this.#deps.scheme, kind, ssz);
      if (this.#taken.has(message.id)) return notNew();
      const take = (): Promise<boolean> => this.#take(message, { keepSignature, repeats: false });
      const missing = this.#missingBlock(message);
      if (!missing) {
        const isNew = await take().catch((error: unknown) => this.#refuse(message, error));
        return isNew ? accepted() : notNew();
      }
      await this.#withVoteDetails(message, () => this.#wait(message, missing.root, source, take));
      return refused(missing.error, missing.root);
    });
  }

  /** An aggregate's voters join the pending votes. A single attestation changes no vote map. */
  #take(message: VoteMessage, { keepSignature, repeats }: VoteOptions): Promise<boolean> {
    const { forkChoice, clock, verifier, pools, writer, metrics } = this.#deps;
    const stopTimer = metrics.validationSeconds.startTimer();
    return this.#withVoteDetails(message, async () => {
      const head = checkGossipVote(forkChoice, message.signed.data, clock.interval());
      const statement = verifyTaskOf(message, forkChoice.validatorCount);
      await verifier.verifyVote(message.id, statement);
      const isNew = !this.#taken.has(message.id);
      if (!repeats && !isNew) return false;
      this.#taken.set(message.id, true);
      stopTimer();

      const vote = new Vote(asBuffer(statement.data), head);
      this.#observe(statement);
      if (message.kind === "aggregate") {
        pools.addAggregate(vote, message.signed);
        await writer.addPendingVote(vote, statement.voters);
      } else if (keepSignature) {
        pools.addSignature(vote, message.signed);
      }
      metrics.validVotes.inc();
      if (isNew) this.#announce(message.kind, statement);
      return true;
    });
  }

  #announce(kind: VoteKind, { data, voters }: VerifyVoteTask): void {
    const { events } = this.#deps;
    if (!events.isHeard("vote")) return;
    const vote = plainVoteOf({ data: asBuffer(data), voters }, readExactSlot);
    events.emit({ name: "vote", detail: { kind, ...vote } });
  }

  #observe({ data, voters }: VerifyVoteTask): void {
    this.#deps.events.emit({ name: "voteSeen", detail: { data: asBuffer(data), voters } });
  }

  /** Throws `error`. A vote for an abandoned branch is still reported as seen, since its voters did sign. */
  async #refuse(message: VoteMessage, error: unknown): Promise<never> {
    const { clock, forkChoice, verifier, logger } = this.#deps;
    if (!ABANDONED_BRANCH_CODES.some((code) => hasCode(error, code))) throw error;
    try {
      checkVoteWithoutBlocks(message.signed.data, clock.interval());
      const statement = verifyTaskOf(message, forkChoice.validatorCount);
      await verifier.verifyVote(message.id, statement);
      this.#observe(statement);
    } catch (reason) {
      logger.debug(`cannot verify a vote for an abandoned branch: ${messageOf(reason)}`);
    }
    throw error;
  }

  /** The newest block that the vote lacks, since the others come as its ancestors. */
  #missingBlock(message: VoteMessage): { root: Root; error: VerityError } | undefined {
    const { tree } = this.#deps.forkChoice;
    const { head, target, source } = message.signed.data;
    const unknown = (
      [
        [head, "UNKNOWN_HEAD_BLOCK"],
        [target, "UNKNOWN_TARGET_BLOCK"],
        [source, "UNKNOWN_SOURCE_BLOCK"],
      ] as const
    ).filter(([{ root }]) => !tree.get(readRoot(root, 0)));
    const [newest] = unknown;
    // A block before the anchor never gets a state, so there is nothing to wait for.
    if (!newest || unknown.some(([{ slot }]) => slot <= tree.anchor.slot)) return undefined;
    const root = toHex(newest[0].root);
    return {
      root,
      error: new VerityError(newest[1], `the vote names ${root}, which is not stored`),
    };
  }

  async #wait(
    message: VoteMessage,
    missingRoot: Root,
    source: string | undefined,
    take: () => Promise<boolean>,
  ): Promise<void> {
    const { kind, id, sizeBytes, signed } = message;
    const { clock, forkChoice, verifier } = this.#deps;
    checkVoteWithoutBlocks(signed.data, clock.interval());
    const statement = verifyTaskOf(message, forkChoice.validatorCount);
    await this.#deps.waiting[kind].add({
      id,
      source,
      sizeBytes,
      missingRoot,
      slot: Number(signed.data.slot),
      signer: lastSetBit(statement.voters),
      verify: async () => {
        await this.#withVoteDetails(message, () => verifier.verifyVote(message.id, statement));
        // Waiting votes count as seen too, or a lagging node would miss another node using its keys.
        this.#observe(statement);
      },
      resume: async () => void (await take()),
    });
  }

  async #withVoteDetails<T>(message: VoteMessage, work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      // The error that stopped the writer is no fault of this vote.
      if (!(error instanceof VerityError) || isDatabaseError(error)) throw error;
      throw withDetails(error, detailsOf(message));
    }
  }

  async #countInvalid<T>(receive: () => Promise<T>): Promise<T> {
    try {
      return await receive();
    } catch (error) {
      if (isRejection(error)) this.#deps.metrics.invalidVotes.inc();
      throw error;
    }
  }
}
