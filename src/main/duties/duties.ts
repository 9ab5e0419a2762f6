import { type BlockRef, fromHex, refOf } from "../../shared/bytes.js";
import { firstIntervalOf } from "../../shared/clock.js";
import { INTERVALS_PER_SLOT } from "../../shared/constants.js";
import { requireInteger } from "../../shared/errors.js";
import { attestationDataOf } from "../../shared/ssz/attestation-data.js";
import type { AttestationData, Block } from "../../shared/ssz/types.js";
import { checkSigners, unknownParent } from "../../shared/transition/admission.js";
import { encodeState } from "../../shared/transition/post-state.js";
import { type BlockDraft, completeBlock, prepareBlock } from "../../shared/transition/trial.js";
import type { Chain } from "../chain/chain.js";
import { describeState, type StoredState } from "../chain/reads/stored.js";

/** What a block would come to, had it been imported. */
export interface TrialResult {
  /** The draft with its state root filled in: the block to sign. */
  readonly block: Block;
  /** Its `root` is the state root, and its `blockRoot` the message that the proposer signs. */
  readonly state: StoredState;
}

/** A tick is stored and cannot be taken back, so one far ahead of the clock is refused. */
export async function tick(chain: Chain, interval: number, hasProposal: boolean): Promise<void> {
  requireInteger(
    "the interval, which may be a slot ahead of the clock,",
    interval,
    0,
    chain.currentInterval() + INTERVALS_PER_SLOT,
  );
  await chain.writer.tick(interval, hasProposal);
}

export async function attestationData(chain: Chain, slot: number): Promise<AttestationData> {
  requireInteger("the slot", slot);
  const points = chain.forkChoice.attestationPoints();
  await chain.writer.last.committed;
  return attestationDataOf(slot, points);
}

export async function proposalHead(chain: Chain, slot: number): Promise<BlockRef> {
  requireInteger(
    "the slot, which may be one ahead of the clock,",
    slot,
    0,
    chain.currentSlot() + 1,
  );
  const committed = Promise.all([
    chain.writer.tick(firstIntervalOf(slot), true),
    chain.writer.acceptPendingVotes(),
  ]);
  const head = refOf(chain.forkChoice.head);
  await committed;
  return head;
}

export async function tryBlock(chain: Chain, draft: BlockDraft): Promise<TrialResult> {
  const prepared = prepareBlock(draft);
  const parent = chain.committed.latest.node(prepared.parentRoot);
  if (!parent) throw unknownParent(prepared.parentRoot);
  const { constants, validatorCount } = chain.origin;
  checkSigners(prepared, validatorCount);
  const { header, diff, state, stateRoot } = completeBlock(
    constants,
    await chain.postState(parent),
    prepared,
  );
  const ssz = encodeState(constants, header, diff, state.history.toBytes());
  return {
    block: { ...draft, stateRoot: fromHex(stateRoot) },
    state: describeState(ssz, state.block, stateRoot),
  };
}
