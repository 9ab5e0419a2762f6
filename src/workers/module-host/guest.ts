import type { LocalStore } from "../../shared/module-store/local-store.js";
import type { EncodedEvent } from "../../shared/modules/messages.js";

/** A loaded module, whatever its language. */
export interface Guest {
  init(store: LocalStore): unknown;
  onEvent(event: EncodedEvent, store: LocalStore): unknown;
}
