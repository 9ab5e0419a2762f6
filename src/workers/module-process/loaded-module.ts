import type { LocalStore } from "../../shared/module-store/local-store.js";
import type { Call } from "../../shared/modules/messages.js";

/** A loaded module, whatever its language. */
export type LoadedModule = (call: Call, store: LocalStore) => unknown;
