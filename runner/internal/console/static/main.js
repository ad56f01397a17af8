// Signs in, renders the navigation, and routes the URL fragment to a page.
import { session } from "./lib/api.js";
import { h, svg } from "./lib/dom.js";
import { button, emptyState, link, errorNotice } from "./lib/ui.js";
import { audiencePage } from "./pages/audience.js";
import { audiencesPage } from "./pages/audiences.js";
import { buildPage } from "./pages/build.js";
import { funnelPage } from "./pages/funnel.js";
import { listsPage } from "./pages/lists.js";
import { processPage } from "./pages/process.js";
import { processesPage } from "./pages/processes.js";
import { queuesPage } from "./pages/queues.js";
import { reportsPage } from "./pages/reports.js";
import { signInPage } from "./pages/sign-in.js";
import { sourcesPage } from "./pages/sources.js";

// A page is an async function of ({name, signal}) that returns its content. The
// signal aborts when the user leaves. `detailPage` is the page for #/section/name.
const sections = {
  build: { title: "Build", page: buildPage, detailPage: buildPage, icon: "M4 6h16M7 12h10M10 18h4" },
  audiences: { title: "Audiences", page: audiencesPage, detailPage: audiencePage, icon: "M3 12a6 6 0 1 0 12 0 6 6 0 0 0-12 0M9 12a6 6 0 1 0 12 0 6 6 0 0 0-12 0" },
  funnel: { title: "Funnel", page: funnelPage, icon: "M4 5h16l-6 8v6l-4-2v-4z" },
  lists: { title: "Lists", page: listsPage, icon: "M9 6h11M9 12h11M9 18h11M4 6h1M4 12h1M4 18h1" },
  sources: { title: "Sources", page: sourcesPage, icon: "M4 5h16v14H4zM4 10h16M10 5v14" },
  processes: { title: "Processes", page: processesPage, detailPage: processPage, icon: "M4 6h8M8 12h9M14 18h6" },
  queues: { title: "Queues", page: queuesPage, icon: "M3 12h4l3-7 4 14 3-7h4" },
  reports: { title: "Reports", page: reportsPage, detailPage: reportsPage, icon: "M6 20v-8M12 20V5M18 20V9" },
};

let pageController = new AbortController();

async function renderRoute() {
  pageController.abort();
  const { signal } = (pageController = new AbortController());
  try {
    await signIn();
  } catch (error) {
    if (!signal.aborted) document.body.replaceChildren(signInPage(renderRoute, error));
    return;
  }
  if (signal.aborted) return;
  if (!session.tokenInfo) {
    document.body.replaceChildren(signInPage(renderRoute));
    return;
  }

  const [, key = "build", encodedName] = location.hash.match(/^#\/([^/]+)(?:\/(.+))?$/) ?? [];
  const section = Object.hasOwn(sections, key) ? sections[key] : undefined;
  const main = h("main", { tabindex: -1, "aria-busy": true });
  document.body.replaceChildren(button("Skip to the page", () => main.focus(), "skip"), navigation(key), main);
  try {
    const name = encodedName && decodeURIComponent(encodedName);
    const page = name ? section?.detailPage : section?.page;
    document.title = [name, section?.title, "Muster"].filter(Boolean).join(" · ");
    main.append(page ? await page({ name, signal }) : emptyState("There is no such page", link(["build"], "Build a rule")));
  } catch (error) {
    main.append(errorNotice(error), button("Try again", renderRoute));
  }
  main.removeAttribute("aria-busy");
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

async function signIn() {
  const [, token] = location.hash.match(/^#token=(.*)$/) ?? [];
  if (token !== undefined) {
    history.replaceState(null, "", "#/build");
    await session.signIn(token);
  } else if (!session.tokenInfo) {
    await session.resume();
  }
}

function navigation(current) {
  const entries = Object.entries(sections).map(([key, { title, icon }]) =>
    h("a", { href: `#/${key}`, "aria-current": key === current && "page" },
      svg("svg", { viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d: icon })), title));
  return h("nav", { "aria-label": "Sections" },
    h("div", { class: "brand" }, h("img", { src: "static/icon.svg", alt: "" }), "Muster"),
    entries,
    h("div", { class: "account" },
      h("span", { title: `Token ${session.tokenInfo.name}` }, session.canWrite ? session.tokenInfo.name : "Read only"),
      button("Sign out", session.signOut, "quiet")));
}

addEventListener("hashchange", renderRoute);
addEventListener("signout", renderRoute);
renderRoute();
