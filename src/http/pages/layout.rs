//! The frame around every page: head, navigation and theme switch.

use maud::{DOCTYPE, Markup, html};

use super::ASSET_VERSION;
use crate::http::Service;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tab {
    Datasets,
    Experiments,
    Sweeps,
    Models,
}

impl Tab {
    const ALL: [Self; 4] = [Self::Datasets, Self::Experiments, Self::Sweeps, Self::Models];

    pub fn name(self) -> &'static str {
        match self {
            Self::Datasets => "Datasets",
            Self::Experiments => "Experiments",
            Self::Sweeps => "Sweeps",
            Self::Models => "Models",
        }
    }

    pub fn path(self) -> String {
        format!("/{}", self.name().to_lowercase())
    }
}

#[derive(Debug, Default)]
pub struct Frame<'a> {
    pub title: &'a str,
    pub tab: Option<Tab>,
    /// The script fetches a live page again every second, and swaps its changed `data-part` elements.
    pub is_live: bool,
    /// When this changes, the script swaps the whole content.
    pub stage: &'a str,
    pub is_signed_out: bool,
}

impl<'a> Frame<'a> {
    pub fn new(title: &'a str, tab: Tab) -> Self {
        Self { title, tab: Some(tab), ..Self::default() }
    }

    pub fn around(&self, service: &Service, content: Markup) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Menagerie" }
                    link rel="icon" href=(asset("icon.svg"));
                    link rel="stylesheet" href=(asset("style.css"));
                    script src=(asset("script.js")) {}
                }
                body {
                    a.skip href="#content" { "Skip to the content" }
                    (self.masthead(service))
                    noscript { p.banner { "Uploading, training and predicting need JavaScript, which is off." } }
                    p #offline .banner role="status" hidden { "The server is not answering. This page will carry on when it is back." }
                    main #content data-live[self.is_live] data-stage=(self.stage) { (content) }
                }
            }
        }
    }

    fn masthead(&self, service: &Service) -> Markup {
        html! {
            header.masthead {
                a.brand href="/" { img src=(asset("icon.svg")) alt="" width="26" height="26"; "Menagerie" }
                @if !self.is_signed_out {
                    nav aria-label="Main" {
                        @for tab in Tab::ALL {
                            a href=(tab.path()) aria-current=[(self.tab == Some(tab)).then_some("page")] { (tab.name()) }
                        }
                    }
                }
                .tools {
                    a href="/docs/" { "API" }
                    button #theme type="button" aria-label="Switch between light and dark" title="Light or dark" {
                        svg viewBox="0 0 20 20" width="18" height="18" aria-hidden="true" {
                            circle cx="10" cy="10" r="8" fill="none" stroke="currentColor" stroke-width="1.6" {}
                            path d="M10 2a8 8 0 0 1 0 16z" fill="currentColor" {}
                        }
                    }
                    @if !self.is_signed_out && !service.access.is_open() {
                        form method="post" action="/sign-out" { button { "Sign out" } }
                    }
                }
            }
        }
    }
}

fn asset(name: &str) -> String {
    format!("/assets/{name}?v={:x}", *ASSET_VERSION)
}
