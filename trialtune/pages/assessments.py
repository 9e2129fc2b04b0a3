"""Questionnaires, the movement task and validation sessions."""

from trialtune.pages import assessment_design, movement, own_assessments, questionnaires, validation

urlpatterns = [
    *assessment_design.urlpatterns,
    *own_assessments.urlpatterns,
    *questionnaires.urlpatterns,
    *movement.urlpatterns,
    *validation.urlpatterns,
]
