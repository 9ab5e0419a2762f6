import { ignore } from "../../src/shared/async/promises.js";

export const silentLogger = { debug: ignore, info: ignore, warn: ignore, error: ignore };
