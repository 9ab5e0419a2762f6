import { pathToFileURL } from "node:url";
import { toHex } from "../../shared/bytes.js";
import { hasCode, messageOf } from "../../shared/errors.js";
import type { ModuleEvent, ModuleHandlers } from "../../shared/modules/events.js";
import type { EncodedEvent, Manifest } from "../../shared/modules/messages.js";
import { BlockBody, BlockHeader } from "../../shared/ssz/types.js";
import type { Guest } from "./guest.js";

function decode(event: EncodedEvent): ModuleEvent {
  const { slot, root } = event;
  if (event.type === "finalized") return { type: event.type, checkpoint: { slot, root } };
  const header = BlockHeader.deserialize(event.header);
  let body: BlockBody | undefined;
  return {
    type: event.type,
    block: {
      slot,
      root,
      parentRoot: toHex(header.parentRoot),
      stateRoot: toHex(header.stateRoot),
      proposerIndex: Number(header.proposerIndex),
      get body(): BlockBody {
        body ??= BlockBody.deserialize(event.body);
        return body;
      },
    },
  };
}

export async function loadScript({ entry, config }: Manifest): Promise<Guest> {
  const exported = await import(pathToFileURL(entry).href).catch((error: unknown) => {
    if (!hasCode(error, "ERR_MODULE_NOT_FOUND")) throw error;
    const advice = "a module's packages, verity-db too, must be installed or linked in its project";
    throw new Error(`${messageOf(error)} (${advice})`);
  });
  const handlers: ModuleHandlers | undefined = exported.onEvent ? exported : exported.default;
  if (typeof handlers?.onEvent !== "function") {
    throw new Error(`${entry} exports no function named onEvent`);
  }
  return {
    init: (store) => handlers.init?.(config, store),
    onEvent: (event, store) => handlers.onEvent(decode(event), store),
  };
}
