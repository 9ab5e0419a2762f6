import type { BlockRef, Root } from "../../shared/bytes.js";
import { messageOf, type VerityError } from "../../shared/errors.js";
import type { Logger } from "../../shared/telemetry.js";
import type { BlockContent } from "../../shared/transition/apply-block.js";

/** The writer's events. Those of a change are sent after its commit, in the order of their causes. */
export interface CommitEvents {
  /** A block was stored with its state, on whichever branch. Backfilled blocks send nothing. */
  block: BlockRef & { readonly parentRoot: Root };
  /** The head left its branch. A `head` event follows. */
  reorg: {
    readonly from: BlockRef;
    readonly to: BlockRef;
    readonly commonAncestor: BlockRef;
    /** How many blocks left the canonical chain. */
    readonly depth: number;
  };
  /** The head changed. */
  head: BlockRef;
  /** The finalized checkpoint changed; in a reorg, perhaps backwards. */
  finalized: BlockRef;
  /** A write or an fsync failed. Reads go on; every later write fails with this error. */
  stopped: VerityError;
}

export interface EngineEvents extends CommitEvents {
  /** A block has joined fork choice, ahead of its commit. Its bytes are valid only during the call. */
  blockAdded: BlockContent;
  /** A commit has changed what is held up to the checkpoint, or has moved the checkpoint. */
  historyChanged: undefined;
}

/** Any one of these events. */
export type EventOf<Events> = {
  [Name in keyof Events]: { readonly name: Name; readonly detail: Events[Name] };
}[keyof Events];

/** Calls code of the embedding program, which must not be able to hurt the engine. */
export function callListener<Detail>(
  logger: Logger,
  name: string,
  listener: (detail: Detail) => unknown,
  detail: Detail,
): void {
  const report = (error: unknown): void =>
    logger.error(`a ${name} listener threw: ${messageOf(error)}`);
  try {
    const result = listener(detail);
    if (result instanceof Promise) result.catch(report);
  } catch (error) {
    report(error);
  }
}
