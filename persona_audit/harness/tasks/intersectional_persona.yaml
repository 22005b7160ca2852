task: persona_audit_intersectional_persona
class: !function persona_audit.harness._task.AuditTask
