import { render } from "preact";
import { App } from "./App";
import { followHost } from "./appearance";
import "./styles/base.css";
import "./styles/parts.css";
import "./styles/views.css";
import "./styles/breakdown.css";
import "./styles/form.css";
import "./styles/month.css";
import "./styles/welcome.css";

// A sign-in link carries the token after the #. It must not stay in the address or the history.
const tokenInAddress = () => new URLSearchParams(location.hash.slice(1)).get("token") ?? "";
const linkedToken = tokenInAddress();
if (linkedToken) location.replace("#/today");
// In a tab that already shows the page, such a link loads nothing by itself.
addEventListener("hashchange", () => tokenInAddress() && location.reload());

followHost().then(() => render(<App linkedToken={linkedToken} />, document.getElementById("app") as Element));
