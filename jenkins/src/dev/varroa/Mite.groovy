package dev.varroa

import com.cloudbees.groovy.cps.NonCPS
import groovy.json.JsonException
import groovy.json.JsonOutput
import groovy.json.JsonSlurperClassic
import hudson.model.ParametersAction
import org.jenkinsci.plugins.workflow.cps.CpsThread

/**
 * The way to the cell's mite.
 *
 * A sandboxed script may call every method of a trusted library, private ones too. So no method
 * here returns the token, or takes an address or a job's name: send asks Jenkins whose build it is.
 */
class Mite {
    /** The parameter with which the mite starts a build. */
    static final String RUN_PARAMETER = 'VARROA_RUN_ID'

    /** Makes one call, during which none of the build's branches runs: they all share one thread. */
    @NonCPS
    static Answer send(String call, Map arguments) {
        try {
            int connectMs = Budgets.connectMs()
            int readMs = Budgets.readMs()
            String address = setting(System.getenv('VARROA_MITE_URL'), 'http://127.0.0.1:7480').replaceAll('/+$', '')
            String tokenFile = setting(System.getenv('VARROA_MITE_TOKEN_FILE'), '/var/run/varroa/token')
            HttpURLConnection connection = (HttpURLConnection) new URL(address + route(call, arguments)).openConnection(Proxy.NO_PROXY)
            connection.setConnectTimeout(connectMs)
            connection.setReadTimeout(readMs)
            connection.setInstanceFollowRedirects(false)
            // Dropping all but visible ASCII also reads a file with a byte-order mark, or in UTF-16.
            connection.setRequestProperty('Authorization', 'Bearer ' + new File(tokenFile).getText('ISO-8859-1').replaceAll('[^!-~]', ''))
            connection.setRequestProperty('Varroa-Build', describeBuild())
            String runId = triggeredRun()
            if (runId != null) {
                connection.setRequestProperty('Varroa-Run', runId)
            }
            // As a header, which any mite may ignore. One that is too long for the mite's server would fail the call.
            if (arguments.agent && arguments.agent.toString().length() <= 253) {
                connection.setRequestProperty('Varroa-Agent', escape(arguments.agent))
            }
            if (arguments.waiting != null) {
                connection.setRequestProperty('Varroa-Waiting', escape(JsonOutput.toJson(arguments.waiting)))
            }
            if (!(call in ['last-successful', 'refresh', 'artifact', 'value', 'job'])) {
                byte[] body = JsonOutput.toJson(arguments.findAll { !(it.key in ['agent', 'waiting', 'run']) }).getBytes('UTF-8')
                connection.setRequestMethod('POST')
                connection.setRequestProperty('Content-Type', 'application/json')
                connection.setDoOutput(true)
                connection.getOutputStream().withStream { it.write(body) }
            }
            int status = connection.getResponseCode()
            return read(status, (status < 400 ? connection.getInputStream() : connection.getErrorStream())?.getText('UTF-8'))
        } catch (IllegalArgumentException e) {
            return new Answer('INVALID_ARGUMENT', e.getMessage(), null)
        } catch (IOException e) {
            return new Answer('UNAVAILABLE', "the mite did not answer: ${e.getMessage()}".toString(), null)
        }
    }

    @NonCPS
    private static String setting(String value, String otherwise) {
        return value?.trim() ?: otherwise
    }

    @NonCPS
    private static String route(String call, Map arguments) {
        if (call in ['build', 'lock', 'lock/renew', 'lock/release', 'lock/value', 'summary']) {
            return '/v1/' + call
        }
        if (call == 'last-successful') {
            return '/v1/last-successful?tenant=' + escape(arguments.tenant) + '&job=' + escape(arguments.job)
        }
        if (call == 'value') {
            return '/v1/lock/value?tenant=' + escape(arguments.tenant) + '&name=' + escape(arguments.name)
        }
        if (call == 'refresh') {
            return '/v1/runs/' + escape(arguments.run)
        }
        if (call == 'cancel') {
            return '/v1/runs/' + escape(arguments.run) + '/cancel'
        }
        if (call == 'job') {
            return '/v1/job?name=' + escape(arguments.name)
        }
        if (call == 'artifact') {
            return '/v1/runs/' + escape(arguments.run) + '/artifact?path=' + escape(arguments.path)
        }
        throw new IllegalArgumentException("a pipeline cannot make the call ${call}")
    }

    @NonCPS
    private static String escape(Object value) {
        return URLEncoder.encode(value == null ? '' : value.toString(), 'UTF-8').replace('+', '%20')
    }

    /** Not from env or currentBuild, since a script can replace both. */
    @NonCPS
    private static String describeBuild() {
        def build = CpsThread.current().getExecution().getOwner().getExecutable()
        String header = 'job=' + escape(build.getParent().getFullName()) + '&number=' + build.getNumber() + '&started=' + build.getTimeInMillis()
        try {
            String url = build.getAbsoluteUrl()
            return url.length() > 1024 ? header : header + '&url=' + escape(url)
        } catch (IllegalStateException ignored) {
            return header // Jenkins does not know its own URL
        }
    }

    /** The mite checks that the run is this job's. */
    @NonCPS
    private static String triggeredRun() {
        def build = CpsThread.current().getExecution().getOwner().getExecutable()
        def value = build.getAction(ParametersAction)?.getParameter(RUN_PARAMETER)?.getValue()
        return value instanceof String && value.matches('[0-9a-f-]{36}') ? value : null
    }

    @NonCPS
    private static Answer read(int status, String text) {
        Answer foreign = new Answer('UNAVAILABLE', "the answer, HTTP ${status}, is not a mite's; check VARROA_MITE_URL".toString(), null)
        def body = null
        try {
            body = text?.trim() == 'null' ? null : new JsonSlurperClassic().parseText(text ?: '?')
        } catch (JsonException ignored) {
            return foreign
        }
        if (status == 200 || status == 202) {
            return new Answer(status == 200, (Map) body)
        }
        if (!(body instanceof Map) || !body.code) {
            return foreign
        }
        String refusal = "${body.code}: ${body.message}"
        if (refusal.matches('INVALID_ARGUMENT: (the body [a-z ]+: )?unknown field .*|NOT_FOUND: there is no (GET|POST) .*')) {
            String why = "this call is newer than the cell's mite; upgrade the mite (${body.message})"
            return new Answer('UPGRADE_PENDING', why, null)
        }
        return new Answer((String) body.code, (String) body.message, (String) body.ending)
    }
}
