"""The pages' addresses."""

from starlette.routing import Route

from streamgrade.web.pages.actions import acknowledge, label
from streamgrade.web.pages.audit_review import audit_label, audit_page
from streamgrade.web.pages.case_page import case_page
from streamgrade.web.pages.incidents import incidents
from streamgrade.web.pages.overview import overview
from streamgrade.web.pages.search import search

# Ids go in the query, since one may hold a slash, or be "..".
ROUTES = [
    Route("/", overview),
    Route("/incidents", incidents),
    Route("/search", search),
    Route("/case", case_page),
    Route("/case/label", label, methods=["POST"]),
    Route("/case/ack", acknowledge, methods=["POST"]),
    Route("/audit", audit_page),
    Route("/audit/label", audit_label, methods=["POST"]),
]
