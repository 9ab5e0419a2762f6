import pMap from "p-map";
import type { Root, SlotRange } from "../../../shared/bytes.js";
import { asBuffer, fromHex, refOf } from "../../../shared/bytes.js";
import {
  counted,
  listValidators,
  nodeNamesByIndex,
  shortRoot,
  withNodeNames,
} from "../../../shared/display/names.js";
import { present, requireInteger, VerityError } from "../../../shared/errors.js";
import { groupBy } from "../../../shared/lists.js";
import { plainDataOf, readExactSlot } from "../../../shared/ssz/attestation-data.js";
import { setBitIndexes } from "../../../shared/ssz/bitlist.js";
import { proposerOf } from "../../../shared/transition/apply-block.js";
import type { CommitSnapshot } from "../../engine/chain/reads/commit-snapshot.js";
import type { CommitEvents } from "../../engine/events.js";
import type { BlockNode } from "../../engine/fork-choice/block-tree.js";
import type { DiagnosticRecord } from "../record/diagnostic-record.js";
import type { DoubleVote } from "../record/incident-log.js";
import { hasListenedUpTo } from "../report/coverage.js";
import { AbsenceFinder } from "./absence-finder.js";
import type {
  Equivocation,
  Incident,
  IncidentList,
  IncidentOptions,
  Reorg,
  Stall,
} from "./incident.js";
import { StallFinder } from "./stall-finder.js";

const MAX_PER_KIND = 1000;
const MAX_BLOCKS_AS_EVIDENCE = 8;
/** A reorg's summary names the proposers of so many of the blocks that it left behind. */
const MAX_REORGED_BLOCKS = 64;

type Names = readonly (string | undefined)[];

/** An incident whose details cost enough to be left until it is known to be listed. */
interface Found extends SlotRange {
  describe(): Incident | Promise<Incident>;
}

const UNVERIFIED = " The evidence is unverified: no verifier is known to have checked it.";

const whoOf = (validators: readonly number[], names: Names): string =>
  listValidators(withNodeNames(validators, names));

/** The stored blocks of each slot that has several. The transition has checked that they have one proposer. */
function doubleBlocksOf(commit: CommitSnapshot): Map<number, BlockNode[]> {
  const blocks = commit.nodesWithStates();
  const counts = new Uint32Array(commit.history.highestSlot + 1);
  for (const { slot } of blocks) counts[slot] = (counts[slot] ?? 0) + 1;
  const doubles = blocks.filter(({ slot }) => (counts[slot] ?? 0) > 1);
  // A checkpoint is in two trees once the gap below it is filled.
  const distinct = new Map(doubles.map((block) => [block.root, block]));
  return new Map(
    [...groupBy(distinct.values(), ({ slot }) => slot)].filter(([, it]) => it.length > 1),
  );
}

/** Lists what the chain shows, and what the record adds. */
export class IncidentLister {
  readonly #record: DiagnosticRecord;
  readonly #validatorCount: number;
  readonly #stalls = new StallFinder();
  readonly #absences: AbsenceFinder;

  constructor(record: DiagnosticRecord) {
    this.#record = record;
    this.#validatorCount = record.seen.latest.length;
    this.#absences = new AbsenceFinder(record);
  }

  async list(
    commit: CommitSnapshot,
    currentSlot: number,
    options: IncidentOptions,
  ): Promise<IncidentList> {
    const { nodes = {}, fromSlot = 0, toSlot = Number.MAX_SAFE_INTEGER } = options;
    if (requireInteger("the first slot", fromSlot) > requireInteger("the last slot", toSlot))
      throw new VerityError(
        "INVALID_ARGUMENT",
        `the first slot, ${fromSlot}, lies after the last, ${toSlot}`,
      );
    const limit = requireInteger("the limit", options.limit ?? MAX_PER_KIND, 1, MAX_PER_KIND);
    const names = nodeNamesByIndex(nodes, this.#validatorCount);
    const { reorgs, doubleVotes, verifiedBlocks } = this.#record.incidents.toJSON();
    const verified = new Set(verifiedBlocks);
    const lastSlot = this.#lastKnownSlot(commit, currentSlot);
    const kinds: Found[][] = [
      (await this.#stalls.find(commit, lastSlot)).map((range) => ({
        ...range,
        describe: () => this.#describeStall(commit, range, range.toSlot >= lastSlot, names),
      })),
      reorgs.map((reorg) => this.#foundReorg(commit, reorg, names)),
      [...doubleBlocksOf(commit)].map(([slot, blocks]) =>
        this.#foundDoubleBlock(slot, blocks, verified, names),
      ),
      doubleVotes.map((doubleVote) => this.#foundDoubleVote(doubleVote, names)),
    ];
    const newestFirst = (a: SlotRange, b: SlotRange): number => b.toSlot - a.toSlot;
    const inRange = kinds.map((found) =>
      found.filter((it) => it.toSlot >= fromSlot && it.fromSlot <= toSlot).reverse(),
    );
    const listed = inRange.flatMap((found) => found.sort(newestFirst).slice(0, limit));
    return {
      incidents: await pMap(listed.sort(newestFirst), (it) => it.describe(), { concurrency: 4 }),
      omitted: inRange.flat().length - listed.length,
    };
  }

  /** After the head, only a node that was in sync knows that no block came. */
  #lastKnownSlot({ status }: CommitSnapshot, currentSlot: number): number {
    const { listening } = this.#record;
    if (listening.current?.state === "SYNCED") return Math.max(status.head.slot, currentSlot);
    const listened = listening.listenedUpTo(currentSlot);
    const last = listened.findLast(({ toSlot }) => hasListenedUpTo(listened, toSlot));
    return Math.max(status.head.slot, last?.toSlot ?? 0);
  }

  async #describeStall(
    commit: CommitSnapshot,
    range: SlotRange,
    ongoing: boolean,
    names: Names,
  ): Promise<Stall> {
    const { fromSlot, toSlot } = range;
    const { validators, basis, at } = await this.#absences.find(commit, range);
    const missedSlots = countMissedSlots(commit, range);
    const endsInGap = toSlot < commit.status.head.slot && !commit.history.hasState(toSlot + 1);
    const length = (endsInGap ? "at least " : "") + counted(toSlot - fromSlot + 1, "slot");
    const absent =
      validators.length === this.#validatorCount ? "all validators" : whoOf(validators, names);
    const summary = [
      ongoing ? `Finality has stalled for ${length} so far.` : `Finality stalled for ${length}.`,
      endsInGap && "This node lacks the slots that follow.",
      validators.length > 0 ? `Absent: ${absent}.` : "No absence is known to have caused it.",
      missedSlots > 0 && `${counted(missedSlots, "slot")} had no block on this chain.`,
      basis === "blocks" && "This rests on blocks alone.",
    ];
    return {
      kind: "stall",
      ...range,
      summary: summary.filter(Boolean).join(" "),
      at,
      validators,
      ongoing,
      missedSlots,
      basis,
    };
  }

  #foundReorg(commit: CommitSnapshot, reorg: CommitEvents["reorg"], names: Names): Found {
    const { from, to, commonAncestor, depth } = reorg;
    const range = { fromSlot: commonAncestor.slot + 1, toSlot: Math.max(from.slot, to.slot) };
    const describe = (): Reorg => {
      const oldHead = commit.nodeWithState(from.root);
      const base = oldHead?.atDepth(oldHead.depth - Math.min(depth, MAX_REORGED_BLOCKS));
      const left = (base && oldHead?.ancestorsAbove(base.slot)) ?? [from];
      const proposers = new Set(left.map(({ slot }) => proposerOf(slot, this.#validatorCount)));
      const validators = [...proposers].sort((a, b) => a - b);
      const summary = `The head moved from ${shortRoot(from.root)} at slot ${from.slot} to ${shortRoot(to.root)} at slot ${to.slot}, and left ${counted(depth, "block")} behind, by ${whoOf(validators, names)}.`;
      return { kind: "reorg", ...range, summary, at: range.toSlot, validators, ...reorg };
    };
    return { ...range, describe };
  }

  #foundDoubleBlock(
    slot: number,
    all: readonly BlockNode[],
    verifiedBlocks: ReadonlySet<Root>,
    names: Names,
  ): Found {
    const range = { fromSlot: slot, toSlot: slot };
    const describe = (): Equivocation => {
      const validators = [proposerOf(slot, this.#validatorCount)];
      const blocks = all.slice(0, MAX_BLOCKS_AS_EVIDENCE).map(refOf);
      const verified = all.filter(({ root }) => verifiedBlocks.has(root)).length > 1;
      const roots = blocks.map(({ root }) => shortRoot(root)).join(", ");
      const summary = `Signed ${all.length} blocks for slot ${slot}: ${whoOf(validators, names)}. The blocks: ${roots}.${verified ? "" : UNVERIFIED}`;
      return {
        kind: "equivocation",
        ...range,
        summary,
        at: slot,
        validators,
        blocks,
        votes: [],
        verified,
      };
    };
    return { ...range, describe };
  }

  #foundDoubleVote({ slot, votes: pair, voters, verified }: DoubleVote, names: Names): Found {
    const range = { fromSlot: slot, toSlot: slot };
    const describe = (): Equivocation => {
      const validators = setBitIndexes(fromHex(voters));
      const votes = pair.map((hex) => plainDataOf(asBuffer(fromHex(hex)), readExactSlot));
      const points = (["head", "target", "source"] as const).filter(
        (point) => new Set(votes.map((vote) => JSON.stringify(vote[point]))).size > 1,
      );
      const differences = points.map((point) => {
        const blocks = votes.map(({ [point]: it }) => `${shortRoot(it.root)} at slot ${it.slot}`);
        return ` One has the ${point} ${blocks.join(", the other ")}.`;
      });
      const summary = `Signed two votes for slot ${slot}: ${whoOf(validators, names)}.${differences.join("")}${verified ? "" : UNVERIFIED}`;
      return {
        kind: "equivocation",
        ...range,
        summary,
        at: slot,
        validators,
        blocks: [],
        votes,
        verified,
      };
    };
    return { ...range, describe };
  }
}

function countMissedSlots(commit: CommitSnapshot, { fromSlot, toSlot }: SlotRange): number {
  const { checkpoint, head } = commit.status;
  const tip = present(commit.node(head.root), "the head");
  const depthAt = (slot: number): number => tip.atOrBefore(slot)?.depth ?? -1;
  let blockCount = depthAt(toSlot) - depthAt(fromSlot - 1);
  for (let slot = fromSlot; slot <= toSlot && slot < checkpoint.slot; slot++)
    if (commit.hasCanonicalBlock(slot)) blockCount++;
  return toSlot - fromSlot + 1 - blockCount;
}
