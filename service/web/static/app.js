// Starts the page.

import { startRouter } from "./shell/router.js";
import { startSession } from "./shell/session.js";
import { startTheme } from "./shell/theme.js";

startTheme();
startSession();
startRouter();
