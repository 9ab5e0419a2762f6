import type { ChainClock } from "../../shared/clock.js";
import type { ProofWindow } from "../chain/proof-window.js";
import type { ForkChoice } from "../fork-choice/fork-choice.js";
import type { ChainFacts } from "./machine/terms.js";

export interface ChainFactsParts {
  readonly clock: ChainClock;
  readonly forkChoice: ForkChoice;
  readonly proofs: ProofWindow;
}

export function chainFactsOf({ clock, forkChoice, proofs }: ChainFactsParts): ChainFacts {
  const { tree } = forkChoice;
  return {
    anchorSlot: () => tree.anchor.slot,
    finalizedSlot: () => forkChoice.finalized.slot,
    headSlot: () => forkChoice.head.slot,
    clockSlot: () => clock.slot(),
    holds: (root) => tree.get(root) !== undefined,
    hasAncestorIn: (tip, { from, to }) => (tree.get(tip)?.atOrBefore(to - 1)?.slot ?? -1) >= from,
    backfillRange: () =>
      proofs.canBackfill ? { from: proofs.floor, to: proofs.servedFromSlot } : undefined,
    lacksProofAt: (slot) => proofs.lacksProofAt(slot),
  };
}
